#include "model/run_defaults.h"

#include "base/text.h"

namespace airlock {

std::string to_text(const RunDefaults& defaults) {
  std::string text = defaults.user + '\0' + defaults.cwd + '\0';
  for (const auto& [name, value] : defaults.env) text.append(name).append(1, '=').append(value) += '\0';
  return text;
}

Result<RunDefaults> parse_run_defaults(std::string_view text) {
  const auto damaged = [] { return fail(Code::kInvalid, "a template's defaults are damaged"); };
  if (!text.ends_with('\0')) return damaged();
  const auto fields = split(text.substr(0, text.size() - 1), '\0');
  if (fields.size() < 2) return damaged();
  RunDefaults defaults{.user = std::string{fields[0]}, .cwd = std::string{fields[1]}};
  for (size_t index = 2; index < fields.size(); ++index) {
    const size_t equals = fields[index].find('=');
    if (equals == 0 || equals == std::string_view::npos) return damaged();
    defaults.env.emplace(fields[index].substr(0, equals), fields[index].substr(equals + 1));
  }
  return defaults;
}

}  // namespace airlock
