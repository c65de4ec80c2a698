// A builder: one VM, which lasts no longer than its build.
#pragma once

#include <memory>
#include <set>

#include "agent/client.h"
#include "control/build/room.h"

namespace airlock::control {

class Workbench {
 public:
  // Takes `room`, if need be. It begins with no network. Dropping it destroys the VM, in `chores`.
  static Task<Result<std::unique_ptr<Workbench>>> open(Fleet& fleet, TaskGroup& chores, TenantId tenant,
                                                       Room& room, Origin origin);

  // The VM stays while this is held.
  const std::shared_ptr<const SandboxRef>& life() const { return life_; }
  Clock& clock() const { return fleet_.clock; }

  Task<Result<agent::Client>> connect();

  // Under the tenant's ceiling, and in force on return. The gateway also sends `credentials`.
  Task<Result<>> set_policy(HeldPolicy policy, std::vector<egress::Credential> credentials = {});

  // What the gateway has refused since the last call, in words: a few lines at most, and none twice.
  Task<std::vector<std::string>> take_refusals();

 private:
  explicit Workbench(Fleet& fleet) : fleet_{fleet} {}

  Fleet& fleet_;
  std::shared_ptr<std::set<std::string>> refusals_ = std::make_shared<std::set<std::string>>();
  std::shared_ptr<Network> network_;
  std::shared_ptr<const SandboxRef> life_;
};

}  // namespace airlock::control
