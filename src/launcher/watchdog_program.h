#pragma once

#include <string_view>

namespace airlock::launcher {

// The program airlock-watchdog, which is built into this one.
std::string_view watchdog_program();

}  // namespace airlock::launcher
