#pragma once

#include <cstdint>

#include "base/result.h"

namespace airlock::launcher {

// In a jail's network namespace: drops what passes either tap, in either direction, beyond this many MiB a
// second. For a VMM that has no limiter of its own. Zero sets no limit.
Result<> limit_link_rate(uint32_t mib_per_second);

}  // namespace airlock::launcher
