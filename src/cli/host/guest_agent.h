#pragma once

#include <string_view>

namespace airlock::cli {

// The program airlock-guest, which is built into this one.
std::string_view guest_agent();

}  // namespace airlock::cli
