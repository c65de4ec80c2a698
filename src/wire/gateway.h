// What a node and a sandbox's gateway say to each other, in frames. gateway.proto has the encoding.
//
// The gateway begins with GatewayHello. It answers each GatewaySetup with SetupDone, once the connections
// that this denies are closed, and each TakeDecisions with Decisions.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "model/egress/decision.h"
#include "model/egress/policy.h"

namespace airlock::wire {

struct GatewaySetup {
  std::string build;  // Names the gateway's program. It keeps the first that it is told.
  egress::Platform platform;
  egress::Grant grant;
  std::string certificate;  // The intermediate, in DER; empty without a policy.
  std::string key;          // Its key, as PrivateKey::bytes gives it.

  bool operator==(const GatewaySetup&) const = default;
};
struct TakeDecisions {
  bool operator==(const TakeDecisions&) const = default;
};
using ToGateway = std::variant<GatewaySetup, TakeDecisions>;

struct GatewayHello {
  std::string build;  // Empty before its first setup.

  bool operator==(const GatewayHello&) const = default;
};
struct SetupDone {
  bool operator==(const SetupDone&) const = default;
};
// Sent unasked, once, when there are some that have not been taken.
struct DecisionsPending {
  bool operator==(const DecisionsPending&) const = default;
};
using Decisions = std::vector<egress::Decision>;
using FromGateway = std::variant<GatewayHello, SetupDone, DecisionsPending, Decisions>;

// A whole frame. kTooLarge past kMaxFrameSize.
Result<std::string> to_frame(const ToGateway& message);
Result<std::string> to_frame(const FromGateway& message);

Result<ToGateway> parse_to_gateway(std::string_view body);

// A gateway may be hostile: what comes out of here is within the limits of decision.h.
Result<FromGateway> parse_from_gateway(std::string_view body);

}  // namespace airlock::wire
