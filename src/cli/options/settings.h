// The server's options as the configuration file and the environment give them.
//
// The option --disk-rate is the key disk-rate, and the variable AIRLOCK_DISK_RATE. Each value goes through
// the option's own parser, so the three cannot come to differ.
#pragma once

#include <functional>

#include "cli/config_file.h"
#include "cli/options/outline.h"

namespace airlock::cli {

struct Setting {
  std::string option;
  std::vector<std::string> values;
  std::string origin;  // For messages: a variable's name, or a file, a line and a key.
};

// Fails for a key that is no option, and names the one that was probably meant.
Result<std::vector<Setting>> settings_in(const ConfigFile& file, const std::vector<OptionOutline>& options);

// A list has commas between its values. A variable that is blank counts as unset.
using Lookup = std::function<std::optional<std::string>(const char*)>;
std::vector<Setting> settings_in(const Lookup& environment, const std::vector<OptionOutline>& options);

}  // namespace airlock::cli
