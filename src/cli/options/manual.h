// The manual page, made from the same tables as --help.
#pragma once

#include <string_view>

#include "cli/options/outline.h"

namespace airlock::cli {

std::string format_manual(const std::vector<CommandOutline>& commands, std::string_view version);

}  // namespace airlock::cli
