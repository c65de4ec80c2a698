// A jail's network namespace: loopback and two taps, and nothing that leads anywhere else.
#pragma once

#include "base/defer.h"
#include "base/fd.h"

namespace airlock::launcher {

struct Network {
  static Result<Network> create();

  // Non-blocking. Whoever connects it binds it to one of the two links first.
  Result<Fd> tcp_socket() const;

  // A Unix socket with a name that only this namespace knows, and a connection to it. They are made inside,
  // as even a Unix socket answers questions about the interfaces of the namespace that it was made in.
  Result<Fd> listen_for_control() const;
  Result<Fd> connect_to_control() const;

  // For when the guest is gone. A closed connection would call it for 100 seconds more, and keep its buffers
  // and this namespace that long.
  Result<> give_up_on_guest() const;

  // Held by descriptor, not by name: a name is a mount, and every mount slows every later jail.
  Fd space;
  Fd workload_tap;
  Fd agent_tap;
};

Result<Fd> current_namespace();
Result<> enter_namespace(const Fd& space);
void return_to(const Fd& home);

// Calls `job` with this thread in the network namespace `space`.
template <typename Job>
auto inside(const Fd& space, Job job) -> decltype(job()) {
  TRY(const Fd home, current_namespace());
  TRY(enter_namespace(space));
  const Defer go_back{[&] { return_to(home); }};
  return job();
}

}  // namespace airlock::launcher
