// Firecracker, unpatched, under its jailer.
#pragma once

#include <array>
#include <optional>

#include "base/clock.h"
#include "vmm/driver.h"
#include "vmm/installation.h"

namespace airlock::vmm {

// The oldest that works, and the one that setup fetches. Any later 1.x is accepted.
inline constexpr std::string_view kFirecrackerRelease = "v1.16.1";

// Ends the version of a build that was allowed for testing.
inline constexpr std::string_view kUnfiltered = " without seccomp filters";

extern const Dialect kFirecrackerDialect;

struct FirecrackerPrograms {
  // In `directory`, under those names or as an unpacked release names them. kNotFound if either is missing.
  static Result<FirecrackerPrograms> in(const Path& directory);

  // Runs both, and gives their version. kUnsupported, naming the cause, for a version that Airlock cannot
  // use, a mismatched pair, or a build without seccomp filters.
  Result<std::string> check(bool allow_unfiltered) const;

  Path firecracker;
  Path jailer;
};

// "Firecracker v1.16.1" and the like, which may go on with anything.
std::optional<std::array<int, 3>> parse_firecracker_version(std::string_view banner);

// Needs root.
Result<Installation> install_firecracker(const Path& parent, const FirecrackerPrograms& programs,
                                         bool allow_unfiltered);

Result<Driver> firecracker_driver(const Installation& firecracker, RateLimits rates);

}  // namespace airlock::vmm
