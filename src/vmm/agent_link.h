// The host's connections to one guest's agent.
#pragma once

#include <memory>
#include <set>

#include "base/stream.h"

namespace airlock::vmm {

class AgentLink : public std::enable_shared_from_this<AgentLink> {
 public:
  // `socket` is a non-blocking TCP socket in the VM's network namespace.
  Task<Result<std::unique_ptr<Stream>>> connect(Fd socket);

  // Fails every connection, now and from now on. A dead VM sends no reset, so its peers would wait for ever.
  void cut();

 private:
  class Connection;

  std::set<int> sockets_;
  bool cut_ = false;
};

}  // namespace airlock::vmm
