// The host's connections to one guest: to its agent, and to its workloads' ports.
#pragma once

#include <memory>
#include <set>

#include "base/duplex.h"
#include "model/links.h"

namespace airlock::vmm {

class GuestLinks : public std::enable_shared_from_this<GuestLinks> {
 public:
  // `socket` is a non-blocking TCP socket in the VM's network namespace, and from now on can use `link` and
  // no other. A refusal is port_not_open.
  Task<Result<std::unique_ptr<Duplex>>> connect(Fd socket, Link link, uint16_t port);

  // Fails every connection, now and from now on. A dead VM sends no reset, so its peers would wait for ever.
  void cut();

 private:
  class Connection;

  std::set<int> sockets_;
  bool cut_ = false;
};

}  // namespace airlock::vmm
