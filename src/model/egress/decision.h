// One line of a sandbox's egress log. It holds no header, query or body.
#pragma once

#include <cstdint>
#include <string>

#include "base/units.h"

namespace airlock::egress {

// Of each text in a Decision, which is printable ASCII.
inline constexpr size_t kLongestDecisionText = 256;

// How many a gateway holds until they are taken. Half the room is kept for what was not allowed.
inline constexpr size_t kMostPendingDecisions = 256;

struct Decision {
  enum class Kind {
    kDns,
    kTcp,   // Raw.
    kTls,   // A connection with a server name, whose requests were not seen.
    kHttp,  // A request, over TLS or not.
    kUdp,
    kDropped,  // Stands for `count` decisions that there was no room for.
  };
  enum class Outcome {
    kAllowed,
    kRefused,
    kFailed,  // Allowed, but the origin could not be reached or trusted.
  };

  Time time;  // Of the first, if there are several.
  Kind kind = Kind::kTcp;
  Outcome outcome = Outcome::kRefused;
  std::string host;    // A name, or else an address.
  uint16_t port = 0;   // Not for kDns.
  std::string method;  // These two only for kHttp. The method may be kWebSocketMethod.
  std::string path;
  std::string rule;    // Verdict::rule, or the gateway's own guard: "gateway: too many connections".
  std::string detail;  // Why it failed, or the labels of the credentials that were added.
  uint64_t count = 1;  // Equal decisions that come close together share a line.

  bool operator==(const Decision&) const = default;
};

}  // namespace airlock::egress
