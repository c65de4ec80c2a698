// COPY and ADD.
#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "base/text.h"
#include "dockerfile/stage.h"
#include "model/variables.h"

namespace airlock::dockerfile {
namespace {

Result<std::vector<std::string>> arguments_of(const Instruction& instruction) {
  TRY(auto array, parse_array(instruction.arguments));
  if (array) return *std::move(array);
  std::vector<std::string> arguments;
  for (std::string_view rest = instruction.arguments; !rest.empty();) {
    arguments.push_back(take_argument(rest, instruction.escape));
  }
  return arguments;
}

Result<bool> boolean_flag(const Instruction& instruction, std::string_view name) {
  const std::string value = upper_case(instruction.flag(name).value_or("true"));
  if (value != "TRUE" && value != "FALSE") return fail(Code::kInvalid, "--{} must be true or false", name);
  return value == "TRUE";
}

Result<uint32_t> parse_mode(const std::string& text) {
  uint32_t mode = 0;
  const char* const last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.data(), last, mode, 8);
  if (error == std::errc{} && end == last && mode <= 07777) return mode;
  return fail(Code::kUnsupported, "--chmod={} is not supported: give an octal mode, such as 755", text);
}

// All but its sources and its destination.
Result<recipe::Copy> read_flags(const Instruction& instruction, const Scope& scope) {
  const bool adds = instruction.name == "ADD";
  TRY(instruction.allow_flags({"chown", "chmod", "link", adds ? "unpack" : "from"}));
  TRY(boolean_flag(instruction, "link"));
  TRY(const bool unpacks, boolean_flag(instruction, "unpack"));
  TRY(const Word owner, parse_word(instruction.flag("chown").value_or(""), instruction.escape));

  const bool is_roots = owner.text.empty() && !instruction.flag("from");
  recipe::Copy copy{.owner = is_roots ? "0:0" : owner.text, .unpacks_archives = adds && unpacks};
  if (const auto mode = instruction.flag("chmod")) {
    TRY(const std::string text, scope.expand(*mode, instruction.escape));
    TRY(copy.mode, parse_mode(text));
  }
  return copy;
}

// In a recipe's source "**" is any number of directories. To Docker it is one name.
std::string with_single_stars(std::string_view source) {
  std::vector<std::string_view> parts = split(source, '/');
  std::ranges::replace(parts, "**", "*");
  return fmt::to_string(fmt::join(parts, "/"));
}

const HereDocument* find_document(const Instruction& instruction, std::string_view argument) {
  const auto found = std::ranges::find(instruction.documents, argument, &HereDocument::opening);
  return found == instruction.documents.end() ? nullptr : &*found;
}

Result<> select_document(const HereDocument& document, const Scope& scope, Context::Selection& selection) {
  const std::string& name = document.name;
  if (name == "." || name == ".." || name.find_first_of("/*?[") != std::string::npos) {
    return fail(Code::kInvalid, "the here-document {} must be named as a plain file is", name);
  }
  std::string content = document.content();
  if (document.expands) {
    TRY(const Word word, parse_document(content));
    TRY(content, scope.expand(word));
  }
  selection.entries[name] = {.mode = S_IFREG | 0644, .size = content.size(), .content = std::move(content)};
  selection.patterns.push_back(name);
  return {};
}

Result<Context::Selection> select_sources(const Instruction& instruction,
                                          std::span<const std::string> sources, const Scope& scope,
                                          Context& context) {
  Context::Selection selection;
  for (const std::string& written : sources) {
    if (const HereDocument* document = find_document(instruction, written)) {
      TRY(select_document(*document, scope, selection));
      continue;
    }
    TRY(const std::string source, scope.expand(written, instruction.escape));
    if (source.contains("://") || source.starts_with("git@")) {
      return fail(Code::kUnsupported, "{} of a URL is not supported; use RUN with curl or git",
                  instruction.name);
    }
    // Docker would take the whole context, with whatever it holds.
    if (source.empty()) return fail(Code::kInvalid, "the source {} is empty", written);
    TRY(context.select(with_single_stars(source), selection));
  }
  return selection;
}

}  // namespace

Result<std::optional<recipe::Copy>> compile_copy(const Instruction& instruction, const Scope& scope,
                                                 std::optional<recipe::EarlierStage> origin,
                                                 Workshop& workshop) {
  TRY(recipe::Copy copy, read_flags(instruction, scope));
  TRY(auto sources, arguments_of(instruction));
  if (sources.size() < 2 || find_document(instruction, sources.back()) != nullptr) {
    return fail(Code::kInvalid, "{} needs a source and a destination", instruction.name);
  }
  TRY(copy.destination, parse_path(sources.back(), instruction.escape));
  sources.pop_back();
  copy.sources.reserve(sources.size());

  if (origin) {
    if (!instruction.documents.empty()) return fail(Code::kInvalid, "COPY --from takes no here-document");
    copy.from = *origin;
    for (const std::string& source : sources) {
      TRY(const Word word, parse_word(source, instruction.escape));
      copy.sources.push_back(with_single_stars(word.text));
    }
    return copy;
  }

  TRY(auto selection, select_sources(instruction, sources, scope, workshop.context));
  if (const auto& skipped = selection.skipped; !skipped.empty()) {
    workshop.warn(instruction,
                  fmt::format("sockets, pipes and devices are left out, such as {}", skipped[0]));
  }
  if (selection.patterns.empty()) {
    workshop.warn(instruction, "nothing is copied: what the wildcards name is missing or excluded");
    return std::nullopt;
  }
  for (const std::string& pattern : selection.patterns) copy.sources.push_back(quote_variables(pattern));
  TRY(std::string key, workshop.archives.add(std::move(selection.entries), instruction.label()));
  copy.from = recipe::FromUpload{.upload = std::move(key)};
  return copy;
}

}  // namespace airlock::dockerfile
