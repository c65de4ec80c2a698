#include "cli/client/env_file.h"

#include <algorithm>
#include <cctype>
#include <cstdlib>

#include "base/text.h"
#include "base/text_file.h"

namespace airlock::cli {
namespace {

constexpr size_t kFileLimit = kMiB;
constexpr std::string_view kNameRule = "a name is letters, digits and _, and does not start with a digit";

bool is_name(std::string_view name) {
  const auto fits = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  return !name.empty() && std::isdigit(static_cast<unsigned char>(name[0])) == 0 &&
         std::ranges::all_of(name, fits);
}

void inherit(Variables& variables, const std::string& name) {
  if (const char* const value = std::getenv(name.c_str())) variables[name] = value;
}

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(text.size(), line.size() + 1));
  return line;
}

std::string_view without_comment(std::string_view line) {
  return line.substr(0, std::min(line.find(" #"), line.find("\t#")));
}

// `text` starts at the opening quote, and is left after the line of the closing one.
Result<std::string> take_quoted(std::string_view& text) {
  constexpr std::string_view kEscapes = "nrt\"\\$`";
  constexpr std::string_view kMeanings = "\n\r\t\"\\$`";
  const char quote = text.front();
  std::string value;
  for (size_t i = 1; i + 1 < text.size(); ++i) {
    if (text[i] == quote) {
      text.remove_prefix(i + 1);
      const std::string_view after = trim(take_line(text));
      if (after.empty() || after.starts_with('#')) return value;
      return fail(Code::kInvalid, "the value goes on after its closing {}", quote);
    }
    const bool escaped = quote == '"' && text[i] == '\\' && kEscapes.contains(text[i + 1]);
    value += escaped ? kMeanings[kEscapes.find(text[++i])] : text[i];
  }
  return fail(Code::kInvalid, "the value has no closing {}", quote);
}

Result<std::string> take_value(std::string_view& text) {
  const size_t start = text.find_first_not_of(" \t");
  if (text[start] == '"' || text[start] == '\'') {
    text.remove_prefix(start);
    return take_quoted(text);
  }
  return std::string{trim(without_comment(take_line(text)))};
}

Result<> take_entry(std::string_view& text, Variables& variables) {
  const std::string_view start = text;
  const std::string_view line = take_line(text);
  if (trim(line).empty() || trim(line).starts_with('#')) return {};

  const size_t equals = without_comment(line).find('=');
  std::string_view name = trim(without_comment(line).substr(0, equals));
  if (name.starts_with("export ") || name.starts_with("export\t")) name = trim(name.substr(7));
  if (!is_name(name)) return fail(Code::kInvalid, "expected NAME=VALUE, in UTF-8; {}", kNameRule);
  if (equals == std::string_view::npos) {
    inherit(variables, std::string{name});
    return {};
  }
  text = start.substr(equals + 1);
  TRY(std::string value, take_value(text));
  if (value.contains('\0') || to_valid_utf8(value) != value) {
    return fail(Code::kInvalid, "the value of {} is not UTF-8 text; save the file as UTF-8", name);
  }
  variables[std::string{name}] = std::move(value);
  return {};
}

}  // namespace

Result<Variables> parse_env_file(std::string_view content) {
  TRY(const std::string whole, normalise_text(content));
  Variables variables;
  for (std::string_view rest = whole; !rest.empty();) {
    const std::string_view before = std::string_view{whole}.substr(0, whole.size() - rest.size());
    if (auto taken = take_entry(rest, variables); !taken) {
      return while_doing(fmt::format("line {}", std::ranges::count(before, '\n') + 1),
                         std::move(taken).error());
    }
  }
  return variables;
}

Result<Variables> collect_variables(const EnvOptions& options) {
  Variables variables;
  for (const std::string& file : options.files) {
    TRY(const std::string content, read_file(file, kFileLimit));
    auto parsed = parse_env_file(content);
    if (!parsed) return while_doing(file, std::move(parsed).error());
    for (auto& [name, value] : *parsed) variables[name] = std::move(value);
  }
  for (const std::string& variable : options.variables) {
    const std::string name = variable.substr(0, variable.find('='));
    if (!is_name(name)) return fail(Code::kInvalid, "--env \"{}\": {}", name, kNameRule);
    if (name == variable) {
      inherit(variables, name);
    } else {
      variables[name] = variable.substr(name.size() + 1);
    }
  }
  return variables;
}

}  // namespace airlock::cli
