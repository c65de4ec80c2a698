// TCP sockets, by host and port.
#pragma once

#include <cstdint>
#include <string>

#include "base/fd.h"
#include "base/task.h"

namespace airlock::http {

struct Endpoint {
  std::string host;  // A name or an address, without brackets.
  uint16_t port = 0;

  std::string text() const;  // "127.0.0.1:80" or "[::1]:80".
};

struct Listener {
  Fd socket;
  Endpoint address;       // As bound: numeric, and with the real port.
  bool loopback = false;  // Only this machine can connect.

  // For clients on this machine: with loopback in place of a wildcard.
  Endpoint local_address() const;
};

// Takes "HOST:PORT" or "[IPV6]:PORT"; port 0 picks a free one. Blocks, and needs no event loop.
Result<Listener> listen(std::string_view host_and_port);

// Tries each of the host's addresses. Has no deadline of its own.
Task<Result<Fd>> dial(Endpoint endpoint);

}  // namespace airlock::http
