// A builder: one VM, which lasts no longer than its build.
#pragma once

#include <memory>

#include "agent/client.h"
#include "control/fleet.h"

namespace airlock::control {

class Workbench {
 public:
  // Waits for room. It begins with no network. Dropping it destroys the VM, in `chores`.
  static Task<Result<std::unique_ptr<Workbench>>> open(Fleet& fleet, TaskGroup& chores, TenantId tenant,
                                                       Resources resources, Origin origin);

  // The VM stays while this is held.
  const std::shared_ptr<const SandboxRef>& life() const { return life_; }
  Clock& clock() const { return fleet_.clock; }

  Task<Result<agent::Client>> connect();

  // Under the tenant's ceiling, as it is now. The gateway also sends `credentials`.
  Task<Result<>> set_policy(HeldPolicy policy, std::vector<egress::Credential> credentials = {});

  // What the gateway has refused since the last call, in words: a few lines at most, and none twice.
  Task<std::vector<std::string>> take_refusals();

  Workbench(Fleet& fleet, TenantId tenant, std::shared_ptr<const SandboxRef> life)
      : fleet_{fleet}, tenant_{std::move(tenant)}, life_{std::move(life)} {}

 private:
  Fleet& fleet_;
  TenantId tenant_;
  std::shared_ptr<const SandboxRef> life_;
  HeldPolicy policy_;
};

}  // namespace airlock::control
