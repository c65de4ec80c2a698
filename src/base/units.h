// Units of size and time.
#pragma once

#include <chrono>
#include <cstdint>

namespace airlock {

using namespace std::chrono_literals;  // NOLINT(google-build-using-namespace): literals only.

using Duration = std::chrono::nanoseconds;
using Time = std::chrono::system_clock::time_point;

inline constexpr uint64_t kKiB = 1024;
inline constexpr uint64_t kMiB = 1024 * kKiB;
inline constexpr uint64_t kGiB = 1024 * kMiB;

}  // namespace airlock
