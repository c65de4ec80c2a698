// TCP sockets, by host and port.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/fd.h"
#include "base/task.h"

namespace airlock::http {

struct Endpoint {
  std::string host;  // A name or an address, without brackets.
  uint16_t port = 0;

  std::string text() const;  // "127.0.0.1:80" or "[::1]:80".
};

// "HOST:PORT" or "[IPV6]:PORT".
Result<Endpoint> parse_endpoint(std::string_view text);

struct Listener {
  Fd socket;
  Endpoint address;       // As bound: numeric, and with the real port.
  bool loopback = false;  // Only this machine can connect.

  // For clients on this machine: with loopback in place of a wildcard.
  Endpoint local_address() const;
};

// Takes "HOST:PORT" or "[IPV6]:PORT"; port 0 picks a free one. Blocks, and needs no event loop.
Result<Listener> listen(std::string_view host_and_port);

// Empty if the connection was lost before it could be taken.
Task<Result<Fd>> accept_one(const Fd& listener);

// Each of the host's addresses, as numbers.
Task<Result<std::vector<Endpoint>>> look_up(Endpoint endpoint);

// Tries each of the host's addresses. Has no deadline of its own.
Task<Result<Fd>> dial(Endpoint endpoint);

}  // namespace airlock::http
