// Environment variables from the command line, and from files as people save them.
#pragma once

#include <map>
#include <string>

#include "cli/client/commands.h"

namespace airlock::cli {

using Variables = std::map<std::string, std::string>;

// docs/cli.md has the format. An error starts with "line N: ", and never shows a value: it may be a secret.
Result<Variables> parse_env_file(std::string_view content);

// The files in order, then the variables; the last value of a name wins. Blocks.
Result<Variables> collect_variables(const EnvOptions& options);

}  // namespace airlock::cli
