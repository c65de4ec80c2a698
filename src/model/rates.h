#pragma once

#include <cstdint>

namespace airlock {

// The most that one sandbox may move in a second. Zero is no limit.
struct RateLimits {
  uint32_t disk_mib = 512;  // Each of its disks.
  uint32_t disk_operations = 20'000;
  uint32_t network_mib = 1024;  // Each of its links, in each direction.
};

inline constexpr RateLimits kMostRates{
    .disk_mib = 16'384, .disk_operations = 10'000'000, .network_mib = 16'384};

}  // namespace airlock
