// The configuration file: TOML, with one key for each option of `serve`. See settings.h for what they mean.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/files.h"

namespace airlock::cli {

inline constexpr const char* kSystemConfigFile = "/etc/airlock/airlock.toml";

struct ConfigEntry {
  enum class Kind { kValue, kBoolean, kList, kTable, kOther };

  std::string key;  // With a dash for each underscore.
  size_t line = 0;
  Kind kind = Kind::kValue;
  std::vector<std::string> values;  // As they would be typed after the option.
};

struct ConfigFile {
  Path resolve(const Path& named) const { return named.empty() ? named : path.parent_path() / named; }

  Path path;                         // Absolute; or empty if there is no file.
  std::vector<ConfigEntry> entries;  // In the order of their lines.
};

// Takes whatever normalise_text does. An error starts with "line N".
Result<std::vector<ConfigEntry>> parse_config_file(std::string_view content);

// From `chosen`, or else $AIRLOCK_CONFIG, or else kSystemConfigFile, which alone may be missing. The file can
// name programs that root runs, so root refuses one that others could have written.
Result<ConfigFile> read_config_file(const std::optional<Path>& chosen);

}  // namespace airlock::cli
