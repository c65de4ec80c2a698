// A jail's gateway, as the launcher holds it.
//
// It shares the VMM's cgroup, and has a uid of its own, an empty root and the host's network. The launcher
// never reads or writes its door.
#pragma once

#include <string>
#include <string_view>

#include "launcher/leases.h"

namespace airlock::launcher {

// airlock-gateway. It runs from memory, so that no gateway depends on a file that an upgrade could replace.
struct GatewayProgram {
  static Result<GatewayProgram> from(std::string_view executable);

  Fd file;
  std::string filter;
};

// Dropping this leaves the process as it is.
class Gateway {
 public:
  // Ends the one that the jail has, if any, and returns once another process exists. If that then fails to
  // confine itself, it says why in a packet through its door, and exits. `network` is the jail's namespace.
  Result<> start(const GatewayProgram& program, const Leases::Lease& lease, const Fd& network);

  // Takes over the one that an earlier launcher left, if it still runs.
  void adopt(const Leases::Lease& lease);

  // The outside. See model/egress/descriptors.h.
  Result<Fd> door() const;

  const Fd& process() const { return process_.pidfd; }  // Readable once it has ended; empty after end().
  void kill() const { process_.kill(); }
  void end();  // Kills it and waits for it.

 private:
  Process process_;
  Fd door_;  // Outlasts the process, whose reason for failing it may hold.
};

}  // namespace airlock::launcher
