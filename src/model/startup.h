#pragma once

#include <string>
#include <vector>

#include "base/units.h"

namespace airlock {

inline constexpr Duration kReadinessLimit = 10min;

// What runs in a template's guest before it is captured. Each is an argument list, or empty, and runs with
// the template's defaults.
struct Startup {
  std::vector<std::string> start;  // Left running. If it fails before the guest is ready, so does the boot.
  std::vector<std::string> ready;  // Repeated until it succeeds, for at most kReadinessLimit.
  std::vector<std::string> rehearse;  // Run once in each VM that waits in the pool, to warm it.

  bool operator==(const Startup&) const = default;
};

}  // namespace airlock
