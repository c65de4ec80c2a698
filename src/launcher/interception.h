// How a guest's packets come to its gateway. Both calls act on this thread's network namespace, a jail's.
#pragma once

#include "base/fd.h"

namespace airlock::launcher {

// Hands the workloads' TCP and UDP, whatever their destination, to the sockets below. While nothing listens
// there, the kernel refuses them. May be repeated.
Result<> divert_to_gateway();

// See model/egress/descriptors.h.
struct GatewaySockets {
  static Result<GatewaySockets> open();

  Fd streams;
  Fd datagrams;
  Fd replies;
};

}  // namespace airlock::launcher
