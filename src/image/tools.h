// Runs the host programs that images are made with.
#pragma once

#include <string>
#include <string_view>

#include "base/child.h"

namespace airlock::image {

// Fails, naming the package to install, if one of host_programs() is missing.
Result<> require_program(std::string_view name);

// Gives the standard output. If the program fails, the error ends with its last lines.
Result<std::string> run_tool(const Command& command, const CaptureOptions& options = {});

// The last lines of `text`, indented and safe to print, without the user name and password of any URL.
std::string last_lines(std::string_view text);

}  // namespace airlock::image
