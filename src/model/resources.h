#pragma once

#include <compare>
#include <cstdint>

namespace airlock {

// The size of a sandbox.
struct Resources {
  uint32_t vcpu = 0;
  uint32_t memory_mib = 0;
  uint32_t disk_mib = 0;

  auto operator<=>(const Resources&) const = default;
};

inline constexpr Resources kLeastResources{.vcpu = 1, .memory_mib = 512, .disk_mib = 1};
inline constexpr Resources kDefaultResources{.vcpu = 2, .memory_mib = 1024, .disk_mib = 10240};
inline constexpr Resources kMostResources{.vcpu = 32, .memory_mib = 8192, .disk_mib = 131072};

}  // namespace airlock
