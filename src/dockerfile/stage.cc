#include "dockerfile/stage.h"

#include <algorithm>

#include "base/text.h"
#include "model/variables.h"

namespace airlock::dockerfile {
namespace {

// Runs its first argument as a program, so that the kernel reads the #! line.
constexpr const char* kRunAsFile =
    R"(f=$(mktemp) && printf %s "$1" >"$f" && chmod +x "$f" && "$f"; s=$?; rm -f "$f"; exit $s)";

bool is_one_of(std::string_view text, std::initializer_list<std::string_view> choices) {
  return std::ranges::find(choices, text) != choices.end();
}

// The name before the first '=', and what is after it.
std::pair<std::string_view, std::optional<std::string_view>> split_assignment(std::string_view text) {
  const size_t equals = text.find('=');
  if (equals == std::string_view::npos) return {text, std::nullopt};
  return {text.substr(0, equals), text.substr(equals + 1)};
}

bool is_our_base(const recipe::Source& source) {
  const auto* const image = std::get_if<ImageSource>(&source);
  if (image == nullptr) return false;
  const auto reference = ImageRef::parse(image->reference);
  return reference && reference->is_our_base();
}

Word plain_word(std::string_view text) { return {.text = quote_variables(text)}; }

}  // namespace

void Workshop::warn(const Instruction& instruction, std::string_view text) {
  warnings.push_back(fmt::format("{}: {}", instruction.label(), text));
}

Result<std::vector<Declaration>> parse_declarations(const Instruction& instruction,
                                                    const Environment& arguments) {
  TRY(instruction.allow_flags({}));
  std::vector<Declaration> declarations;
  for (std::string_view rest = instruction.arguments; !rest.empty();) {
    const auto [name, fallback] = split_assignment(take_word(rest, instruction.escape));
    if (name.empty()) return fail(Code::kInvalid, "ARG needs a name before its =");
    Declaration& declaration = declarations.emplace_back(Declaration{.name = std::string{name}});
    if (const auto given = arguments.find(declaration.name); given != arguments.end()) {
      declaration.value = plain_word(given->second);
    } else if (fallback) {
      TRY(declaration.value, parse_word(*fallback, instruction.escape));
    }
  }
  return declarations;
}

bool is_proxy_argument(std::string_view name) {
  return is_one_of(upper_case(name), {"HTTP_PROXY", "HTTPS_PROXY", "FTP_PROXY", "NO_PROXY", "ALL_PROXY"});
}

Result<std::string> parse_path(std::string_view text, char escape) {
  TRY(const Word word, parse_word(text, escape));
  return word.text.starts_with('~') ? "./" + word.text : word.text;
}

Stage::Stage(Workshop& workshop, const Instruction& from, const recipe::Source& source, const Stage* parent)
    : workshop_{workshop} {
  if (parent != nullptr) {
    legacy_ = parent->legacy_;
    return;
  }
  // The server gives its `base` for that image, but the file was written for one that names no user.
  if (is_our_base(source)) {
    emit(from, recipe::SetUser{.word = "root"});
    emit(from, recipe::SetDirectory{.word = "/"});
  }
  for (const auto& [name, value] : workshop.arguments) {
    if (is_proxy_argument(name))
      emit(from, recipe::SetArgument{.name = name, .word = quote_variables(value)});
  }
}

Result<> Stage::add(const Instruction& instruction, std::optional<recipe::EarlierStage> origin) {
  const std::string& name = instruction.name;
  if (name == "RUN") return run(instruction);
  if (name == "ARG") return set_arguments(instruction);
  if (name == "HEALTHCHECK") return set_health_check(instruction);
  if (name == "COPY" || name == "ADD") {
    TRY(auto copy, compile_copy(instruction, legacy_.scope, origin, workshop_));
    if (copy) emit(instruction, *std::move(copy));
    return {};
  }

  TRY(instruction.allow_flags({}));
  if (name == "ENV") return set_environment(instruction);
  if (name == "SHELL") return set_shell(instruction);
  if (name == "ENTRYPOINT") return set_entrypoint(instruction);
  if (name == "CMD") {
    TRY(legacy_.command, command_line(instruction.arguments));
    has_own_command_ = true;
  } else if (name == "WORKDIR") {
    TRY(std::string word, parse_path(instruction.arguments, instruction.escape));
    emit(instruction, recipe::SetDirectory{.word = std::move(word)});
  } else if (name == "USER") {
    TRY(Word word, parse_word(instruction.arguments, instruction.escape));
    emit(instruction, recipe::SetUser{.word = std::move(word.text)});
  } else if (!is_one_of(name, {"LABEL", "EXPOSE", "MAINTAINER", "VOLUME", "STOPSIGNAL"})) {
    return fail(Code::kUnsupported, "{} is not supported", name);
  }
  return {};
}

Startup Stage::startup() const {
  Words start = legacy_.entrypoint;
  if (legacy_.entrypoint_takes_command)
    start.insert(start.end(), legacy_.command.begin(), legacy_.command.end());
  if (!start.empty()) return {.start = std::move(start), .ready = legacy_.health_check};

  // It would wait in vain for the image's own command.
  if (!legacy_.health_check.empty()) {
    workshop_.warnings.push_back(legacy_.health_check_label +
                                 ": HEALTHCHECK has no effect without CMD or ENTRYPOINT");
  }
  return {};
}

void Stage::emit(const Instruction& instruction, recipe::Action action) {
  steps_.push_back({.label = instruction.label(), .action = std::move(action)});
}

Stage::Words Stage::in_shell(std::string script) const {
  Words argv = legacy_.shell;
  argv.push_back(std::move(script));
  return argv;
}

Result<Stage::Words> Stage::command_line(std::string_view text) const {
  TRY(auto array, parse_array(text));
  return array ? *std::move(array) : in_shell(std::string{text});
}

Result<> Stage::run(const Instruction& instruction) {
  TRY(instruction.allow_flags({"mount", "network"}));
  for (const auto& [name, value] : instruction.flags) {
    if (name == "mount") {
      TRY(mount(instruction, value));
    } else if (value != "default") {
      return fail(Code::kUnsupported, "RUN --network={} is not supported; give the build a network policy",
                  value);
    }
  }

  const std::vector<HereDocument>& documents = instruction.documents;
  std::string_view rest = instruction.arguments;
  take_argument(rest, '\\');
  Words argv;
  if (documents.empty()) {
    TRY(argv, command_line(instruction.arguments));
  } else if (rest.empty()) {  // The document is all there is, and so is the script.
    std::string script = documents[0].content();
    argv = script.starts_with("#!") ? Words{"/bin/sh", "-c", kRunAsFile, "sh", script} : in_shell(script);
  } else {
    std::string script = instruction.arguments;
    for (const HereDocument& document : documents) script += '\n' + document.lines + document.name;
    argv = in_shell(std::move(script));
  }
  if (argv.empty()) return fail(Code::kInvalid, "RUN needs a command");
  emit(instruction, recipe::Run{.argv = std::move(argv)});
  return {};
}

// A step must work whatever its cache holds, and so works without one. It need not if the cache begins with
// another stage's files, or is read-only.
Result<> Stage::mount(const Instruction& instruction, std::string_view value) {
  TRY(const Word options, parse_word(value, instruction.escape));
  std::string_view type = "bind";
  std::string_view target;
  std::string_view other;
  for (const std::string_view option : split(options.text, ',')) {
    const auto [name, setting] = split_assignment(option);
    if (name == "type") {
      type = setting.value_or("");
    } else if (is_one_of(name, {"target", "dst", "destination"})) {
      target = setting.value_or("");
    } else if (!is_one_of(name, {"id", "sharing", "mode", "uid", "gid"})) {
      other = option;
    }
  }
  if (type != "cache") return fail(Code::kUnsupported, "RUN --mount=type={} is not supported", type);
  if (!other.empty())
    return fail(Code::kUnsupported, "RUN --mount=type=cache is not supported with {}", other);
  if (target.empty()) return fail(Code::kInvalid, "RUN --mount needs a target");
  workshop_.warn(instruction,
                 fmt::format("no cache is mounted, so what the step writes in {} stays there", target));
  return {};
}

Result<> Stage::set_environment(const Instruction& instruction) {
  std::vector<std::pair<std::string, Word>> words;
  for (std::string_view rest = instruction.arguments; !rest.empty();) {
    auto [key, value] = split_assignment(take_word(rest, instruction.escape));
    if (!value && words.empty() && !rest.empty()) value = std::exchange(rest, "");  // The older form.
    TRY(std::string name, legacy_.scope.expand(key, instruction.escape));
    if (!value || name.empty())
      return fail(Code::kInvalid, "ENV takes NAME=VALUE..., with quotes around spaces");
    TRY(Word word, parse_word(*value, instruction.escape));
    words.emplace_back(std::move(name), std::move(word));
  }
  TRY(legacy_.scope.set_environment(words));

  recipe::SetEnv action;
  action.words.reserve(words.size());
  for (auto& [name, word] : words) action.words.emplace_back(std::move(name), std::move(word.text));
  emit(instruction, std::move(action));
  return {};
}

Result<> Stage::set_arguments(const Instruction& instruction) {
  TRY(auto declarations, parse_declarations(instruction, workshop_.arguments));
  for (auto& [name, value] : declarations) {
    if (const auto global = workshop_.globals.value_of(name); global && !value) value = plain_word(*global);
    TRY(legacy_.scope.set_argument(name, value));
    if (value) emit(instruction, recipe::SetArgument{.name = name, .word = value->text});
  }
  return {};
}

Result<> Stage::set_shell(const Instruction& instruction) {
  TRY(auto array, parse_array(instruction.arguments));
  if (!array || array->empty())
    return fail(Code::kInvalid, R"(SHELL takes a JSON array, such as ["bash", "-c"])");
  legacy_.shell = *std::move(array);
  return {};
}

Result<> Stage::set_entrypoint(const Instruction& instruction) {
  TRY(auto array, parse_array(instruction.arguments));
  legacy_.entrypoint_takes_command = array.has_value();
  legacy_.entrypoint = array ? *std::move(array) : in_shell(instruction.arguments);
  if (!has_own_command_) legacy_.command.clear();
  return {};
}

Result<> Stage::set_health_check(const Instruction& instruction) {
  TRY(instruction.allow_flags({"interval", "timeout", "start-period", "start-interval", "retries"}));
  std::string_view rest = instruction.arguments;
  const std::string kind = upper_case(take_word(rest, instruction.escape));
  if (kind != (rest.empty() ? "NONE" : "CMD")) {
    return fail(Code::kInvalid, "HEALTHCHECK takes CMD and a command, or NONE");
  }
  TRY(legacy_.health_check, rest.empty() ? Words{} : command_line(rest));
  legacy_.health_check_label = instruction.label();
  return {};
}

}  // namespace airlock::dockerfile
