// The commands and their options as plain values, for configuration, completion and the manual.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace airlock::cli {

struct OptionOutline {
  std::string name;    // Its long name, without dashes.
  std::string letter;  // Or empty.
  std::string shape;   // Of its value, such as "FILE" or "suspend|keep"; empty for a flag.
  std::string help;
  bool repeats = false;
};

struct CommandOutline {
  std::string name;
  std::string summary;
  std::string operands;
  std::optional<size_t> command_from;  // As in Subcommand.
  std::vector<OptionOutline> options;
};

}  // namespace airlock::cli
