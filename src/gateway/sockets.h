// Addresses as the kernel has them, and connections to the world outside.
#pragma once

#include <netinet/in.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/task.h"
#include "model/egress/address.h"

namespace airlock::gateway {

sockaddr_in to_sockaddr(Ipv4 address, uint16_t port);
egress::Endpoint to_endpoint(const sockaddr_in& address);

// Neither checks any policy. The sockets do not block, and the wait has no deadline of its own.
Result<Fd> connect_udp(const egress::Endpoint& to);
Task<Result<Fd>> connect_tcp(egress::Endpoint to);

// Like wait_readable, which needs a descriptor. A guest that has used them all up only makes this one late.
Task<Result<>> wait_for_input(Clock& clock, const Fd& socket);

// Whether the host's kernel would deliver to itself, or to a whole network. It is asked each time, because
// addresses come and go. Without an answer, the address counts as the host's. `routes` is NETLINK_ROUTE.
bool is_hosts_own(const Fd& routes, const egress::Address& address);

}  // namespace airlock::gateway
