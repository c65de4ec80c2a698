// The two point-to-point links between a guest and its own network namespace on the host.
//
// Every sandbox has the same addresses: nothing is routed, so they never meet, and a restored guest finds
// its network as it left it. They are part of each snapshot, and so can never change. They come from the
// range set aside for benchmarks (RFC 2544), which no real service uses.
#pragma once

#include <cstdint>

#include "base/netlink.h"

namespace airlock {

struct Link {
  const char* tap;  // The interface's name on the host's side.
  Ipv4 host_address;
  Ipv4 guest_address;
  Mac host_mac;
  Mac guest_mac;
};

inline constexpr uint8_t kLinkPrefixLength = 30;

// The guest's eth0, which workloads see.
inline constexpr Link kWorkloadLink{.tap = "workload",
                                    .host_address = {198, 18, 0, 1},
                                    .guest_address = {198, 18, 0, 2},
                                    .host_mac = {0x02, 0xA1, 0, 0, 0, 1},
                                    .guest_mac = {0x02, 0xA1, 0, 0, 0, 2}};

// Inside the guest, this one lives in a namespace that only the agent uses.
inline constexpr Link kAgentLink{.tap = "agent",
                                 .host_address = {198, 19, 0, 1},
                                 .guest_address = {198, 19, 0, 2},
                                 .host_mac = {0x02, 0xA1, 0, 0, 1, 1},
                                 .guest_mac = {0x02, 0xA1, 0, 0, 1, 2}};

inline constexpr uint16_t kAgentPort = 1024;

}  // namespace airlock
