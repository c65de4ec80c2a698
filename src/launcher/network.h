// A jail's network namespace: loopback and two taps, and nothing that leads anywhere else.
#pragma once

#include "base/fd.h"

namespace airlock::launcher {

struct Network {
  static Result<Network> create();

  // A non-blocking TCP socket that can use the agent's link and no other.
  Result<Fd> agent_socket() const;

  // Even a Unix socket answers questions about the interfaces of the namespace that it was made in.
  Result<std::pair<Fd, Fd>> socket_pair() const;

  // Held by descriptor, not by name: a name is a mount, and every mount slows every later jail.
  Fd space;
  Fd workload_tap;
  Fd agent_tap;
};

}  // namespace airlock::launcher
