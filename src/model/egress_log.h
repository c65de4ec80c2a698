// A sandbox's egress log, as it is kept.
#pragma once

#include <cstddef>
#include <cstdint>

#include "model/egress/decision.h"

namespace airlock {

// A log keeps this many of its latest refusals, and as many of its other lines. So neither kind can push the
// other out.
inline constexpr size_t kMostLogLinesOfAKind = 1000;

struct LoggedDecision {
  uint64_t seq = 0;  // From 1, and one more for each line. A gap is of lines that are no longer kept.
  egress::Decision decision;

  bool operator==(const LoggedDecision&) const = default;
};

}  // namespace airlock
