#include "cli/options/settings.h"

#include <algorithm>

#include "base/text.h"
#include "cli/options/spelling.h"

namespace airlock::cli {
namespace {

constexpr size_t kLongestKey = 64;

std::string refusal_of_unknown(const ConfigEntry& entry, const std::vector<OptionOutline>& options) {
  const std::string key = to_valid_utf8(entry.key.substr(0, kLongestKey));
  if (entry.kind == ConfigEntry::Kind::kTable)
    return fmt::format("\"{}\" is a table, and there are none: each key stands at the top", key);
  const std::string meant = likely_meant(key, names_of(options));
  return fmt::format("there is no key \"{}\"; {}", key,
                     meant.empty() ? "the keys are the options of: airlock serve --help"
                                   : fmt::format("did you mean \"{}\"?", meant));
}

// Empty if it has the right kind.
std::string_view wanted_kind(const ConfigEntry& entry, const OptionOutline& option) {
  using enum ConfigEntry::Kind;
  if (option.shape.empty()) return entry.kind == kBoolean ? "" : "true or false, without quotes";
  if (entry.kind == kValue || (entry.kind == kList && option.repeats)) return "";
  return option.repeats ? "a list of strings" : "one string or number";
}

}  // namespace

Result<std::vector<Setting>> settings_in(const ConfigFile& file, const std::vector<OptionOutline>& options) {
  std::vector<Setting> settings;
  for (const ConfigEntry& entry : file.entries) {
    const std::string place = fmt::format("{}: line {}", file.path.native(), entry.line);
    const auto option = std::ranges::find(options, entry.key, &OptionOutline::name);
    if (option == options.end() || entry.kind == ConfigEntry::Kind::kTable)
      return fail(Code::kInvalid, "{}: {}", place, refusal_of_unknown(entry, options));
    if (const std::string_view wanted = wanted_kind(entry, *option); !wanted.empty())
      return fail(Code::kInvalid, "{}: {} takes {}", place, entry.key, wanted);
    if (std::ranges::count(settings, entry.key, &Setting::option) > 0)
      return fail(Code::kInvalid, "{}: {} is set twice", place, entry.key);

    Setting setting{.option = entry.key, .values = entry.values, .origin = place + ": " + entry.key};
    if (option->shape == "FILE" || option->shape == "DIR") {
      for (std::string& value : setting.values) value = file.resolve(value);
    }
    settings.push_back(std::move(setting));
  }
  return settings;
}

std::vector<Setting> settings_in(const Lookup& environment, const std::vector<OptionOutline>& options) {
  std::vector<Setting> settings;
  for (const OptionOutline& option : options) {
    Setting setting{.option = option.name, .origin = "AIRLOCK_"};
    for (const char letter : option.name)
      setting.origin += letter == '-' ? '_' : static_cast<char>(std::toupper(letter));
    const auto text = environment(setting.origin.c_str());
    if (!text) continue;
    for (const std::string_view value :
         option.repeats ? split(*text, ',') : std::vector<std::string_view>{*text}) {
      if (!trim(value).empty()) setting.values.emplace_back(trim(value));
    }
    if (!setting.values.empty()) settings.push_back(std::move(setting));
  }
  return settings;
}

}  // namespace airlock::cli
