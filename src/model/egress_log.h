// A sandbox's egress log, as it is kept.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "model/egress/decision.h"

namespace airlock {

// A log keeps this many of its latest refusals, and as many of its other lines. So neither kind can push the
// other out.
inline constexpr size_t kMostLogLinesOfAKind = 1000;

// As the store and the API spell them, so none can change. In the order of their enumerators.
inline constexpr std::array<std::string_view, 6> kDecisionKinds{"dns",  "tcp", "tls",
                                                                "http", "udp", "dropped"};
inline constexpr std::array<std::string_view, 3> kDecisionOutcomes{"allowed", "refused", "failed"};

struct LoggedDecision {
  uint64_t seq = 0;  // From 1, and one more for each line. A gap is of lines that are no longer kept.
  egress::Decision decision;

  bool operator==(const LoggedDecision&) const = default;
};

// Stands for what a gateway had not handed over when it ended, which nobody can count. No gateway can send a
// line whose count is 0.
inline egress::Decision gap_in_log(Time time, std::string why) {
  return {.time = time,
          .kind = egress::Decision::Kind::kDropped,
          .outcome = egress::Decision::Outcome::kFailed,
          .rule = "server: lines may be missing",
          .detail = std::move(why),
          .count = 0};
}

}  // namespace airlock
