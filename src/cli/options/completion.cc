#include "cli/options/completion.h"

#include <algorithm>

#include "base/text.h"
#include "cli/client/sandboxes.h"

namespace airlock::cli {
namespace {

bool is_lower_case(std::string_view word) {
  return !word.empty() &&
         std::ranges::all_of(word, [](char c) { return (c >= 'a' && c <= 'z') || c == '|'; });
}

// The option whose value follows `word`, or null.
const OptionOutline* awaiting_value(const CommandOutline& command, std::string_view word) {
  for (const OptionOutline& option : command.options) {
    const bool is_named = word.starts_with("--") ? word.substr(2) == option.name
                                                 : !option.letter.empty() && word.ends_with(option.letter);
    if (is_named && !option.shape.empty()) return &option;
  }
  return nullptr;
}

// From a usage such as "{ls [SANDBOX] | rm SNAPSHOT...}", what may follow `operands`.
void offer_operand(std::string_view usage, const Words& operands, Offers& offers) {
  if (usage.starts_with('{')) usage = usage.substr(1, usage.size() - 2);
  for (const std::string_view form : split(usage, '|')) {
    const auto parts = split(trim(form), ' ');
    if (is_lower_case(parts[0]) && !operands.empty() && operands[0] != parts[0]) continue;
    if (operands.size() >= parts.size() && !parts.back().contains("...")) continue;
    const std::string_view part = parts[std::min(operands.size(), parts.size() - 1)];
    if (is_lower_case(part)) offers.words.emplace_back(part);
    if (part.contains("SANDBOX") && !part.contains(':')) offers.wants_sandboxes = true;
  }
}

Offers offers_of_any_start(const std::vector<CommandOutline>& commands, const Words& typed) {
  const auto named = [&](const std::string& name) {
    const auto found = std::ranges::find(commands, name, &CommandOutline::name);
    return found == commands.end() ? nullptr : &*found;
  };
  const CommandOutline top{.options = {{.name = "data-dir", .shape = "DIR"}, {.name = "version"}}};
  const CommandOutline* command = &top;
  const OptionOutline* awaited = nullptr;
  Offers offers;
  Words operands;
  for (const std::string& word : std::span{typed}.first(typed.size() - 1)) {
    if (word == "--" || (command->command_from && operands.size() > *command->command_from)) return {};
    if (const OptionOutline* const option = std::exchange(awaited, nullptr)) {
      if (option->name == "data-dir") offers.data_dir = word;
    } else if (word.starts_with('-')) {
      awaited = awaiting_value(*command, word);
    } else if (const auto* const next = named(std::string{trim(command->name + ' ' + word)});
               next != nullptr && operands.empty()) {
      command = next;
    } else if (command != &top || word != "help") {
      operands.push_back(word);
    }
  }
  if (command->command_from && operands.size() > *command->command_from) return {};

  if (awaited != nullptr) {
    offers.wants_sandboxes = awaited->shape == "SANDBOX";
    if (is_lower_case(awaited->shape)) {
      for (const std::string_view choice : split(awaited->shape, '|')) offers.words.emplace_back(choice);
    }
  } else if (typed.back().starts_with('-')) {
    offers.words.emplace_back("--help");
    for (const OptionOutline& option : command->options) offers.words.push_back("--" + option.name);
  } else {
    const std::string above = command == &top ? "" : command->name + ' ';
    for (const CommandOutline& below : commands) {
      if (operands.empty() && below.name.starts_with(above) && !below.name.substr(above.size()).contains(' '))
        offers.words.push_back(below.name.substr(above.size()));
    }
    offer_operand(command->operands, operands, offers);
  }
  return offers;
}

// A shell puts an offer on the command line as it is, and anybody with a key can name a sandbox.
bool is_inert(std::string_view word) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.';
  };
  return !word.empty() && !word.starts_with('-') && std::ranges::all_of(word, is_plain);
}

Task<Result<int>> add_sandboxes(ApiClient& api, std::string start, Words& words) {
  CO_TRY(const json::array sandboxes,
         co_await with_deadline(api.clock(), 1s, "list", list_sandboxes(api, {})));
  for (const json::value& sandbox : sandboxes) {
    for (const std::string& word :
         {text_of(field(sandbox, "name")), text_of(field(sandbox, "id")).substr(0, kShortSandboxId)}) {
      if (!is_inert(word) || !word.starts_with(start)) continue;
      words.push_back(word);
      break;
    }
  }
  co_return 0;
}

}  // namespace

Offers offers_for(const std::vector<CommandOutline>& commands, const Words& typed) {
  if (typed.empty()) return {};
  Offers offers = offers_of_any_start(commands, typed);
  std::erase_if(offers.words, [&](const std::string& word) { return !word.starts_with(typed.back()); });
  std::ranges::sort(offers.words);
  return offers;
}

int print_completions(const std::vector<CommandOutline>& commands, const Words& typed) {
  Offers offers = offers_for(commands, typed);
  if (offers.wants_sandboxes) {
    std::ignore = with_api(offers.data_dir,
                           [&](ApiClient& api) { return add_sandboxes(api, typed.back(), offers.words); });
  }
  for (const std::string& word : offers.words) fmt::print("{}\n", word);
  return 0;
}

}  // namespace airlock::cli
