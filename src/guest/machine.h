// What belongs to the guest as a whole: its name, its clock and its randomness.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/result.h"

namespace airlock::guest {

std::string kernel_release();

// Also makes the name resolve, as sudo expects, if the disk has room for that.
Result<> set_hostname(std::string_view name);

// `hosts`, with the agent's line naming `name` and every other line as it was.
std::string hosts_with_name(std::string_view hosts, std::string_view name);

Result<> set_clock(int64_t nanoseconds);

// Whatever the kernel's generator gives after this depends on `entropy`.
Result<> reseed(std::string_view entropy);

}  // namespace airlock::guest
