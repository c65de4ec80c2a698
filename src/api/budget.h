// A quantity that requests share: bytes of memory, or a number of sockets.
#pragma once

#include <map>
#include <memory>

#include "base/task.h"
#include "model/ids.h"
#include "model/tenant.h"

namespace airlock::api {

// Must outlive its shares.
class Budget {
 public:
  using Share = std::shared_ptr<void>;  // Given back when dropped.

  explicit Budget(size_t total) : left_{total} {}

  // Nothing if too little is left.
  std::optional<Share> try_take(size_t amount);

  // Waits in the order of arrival, so that small takers cannot starve a large one. Has no deadline.
  Task<Result<Share>> take(size_t amount);

 private:
  size_t left_;
  Mutex turns_;
  Notifier returned_;
};

// A budget of which no one sandbox can take all, and no tenant more than half. Must outlive its shares.
class FairBudget {
 public:
  FairBudget(size_t total, size_t per_sandbox)
      : whole_{total}, per_tenant_{total / 2}, per_sandbox_{per_sandbox} {}

  // A taker whose sandbox is at its limit holds up no other sandbox's. Has no deadline. On a server
  // with one tenant, give none.
  Task<Result<Budget::Share>> take(std::optional<TenantId> tenant, SandboxId sandbox, size_t amount);

 private:
  using Owner = std::pair<TenantId, std::optional<SandboxId>>;  // A made-up id is nobody else's.

  Task<Result<Budget::Share>> take_from_part(Owner owner, size_t amount);

  Budget whole_;
  size_t per_tenant_;
  size_t per_sandbox_;
  std::map<Owner, std::weak_ptr<Budget>> parts_;
};

}  // namespace airlock::api
