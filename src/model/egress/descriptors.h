// What airlock-gateway is started with. It can make no socket in its sandbox's namespace, and open no file.
#pragma once

#include <cstdint>

namespace airlock::egress {

// Where, on the host's end of the workloads' link, all their TCP and UDP is delivered.
inline constexpr uint16_t kGatewayPort = 53;

// All are non-blocking. A gateway outlives its launcher, so kDoorOutsideFd can never change.
enum GatewayFd : int {
  // A pair of SOCK_SEQPACKET sockets. The gateway only keeps the outside, for a launcher to copy and give to
  // its server. Each packet through it brings two descriptors: a stream for wire/gateway.h, which replaces
  // the last, and a sealed file in memory with the roots to trust, as PEM.
  kDoorInsideFd = 3,
  kDoorOutsideFd,

  // Inside the namespace.
  kStreamsFd,    // TCP, transparent and bound. It listens only while there is a policy.
  kDatagramsFd,  // UDP, transparent and bound, with IP_RECVORIGDSTADDR.
  kRepliesFd,    // Raw, for IPPROTO_UDP, bound to the workloads' link. Receives nothing.

  kRoutesFd,  // NETLINK_ROUTE in the host's namespace, to ask whether an address is the host's own.
};

}  // namespace airlock::egress
