// The supervisors of all sandboxes, and what they share.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "base/clock.h"
#include "control/admission.h"
#include "model/idempotency.h"
#include "model/node.h"
#include "model/operation.h"

namespace airlock::store {
class Store;
}

namespace airlock::control {

class Snapshots;
class Supervisor;

// What a server that is stopping does with its VMs.
enum class OnExit { kSuspend, kKeep };

// A sandbox that has been admitted, with the operation that creates it.
struct Newborn {
  Sandbox sandbox;
  Environment env;
  Operation create;
  Admission::Shares shares;
};

struct Fleet {
  // Another tenant's sandbox is a missing one.
  Result<std::shared_ptr<Supervisor>> find(const TenantId& tenant, SandboxId id) const;

  // Records an operation, and hands it to its sandbox's supervisor. A fork comes with its `children`.
  Task<Result<Operation>> submit(TenantId tenant, SandboxId id, Order order,
                                 std::optional<Idempotency> idempotency = {},
                                 std::vector<Newborn> children = {});

  // Its rows have just been committed.
  void adopt(Newborn newborn);

  // Runs one of `supervisors`, and forgets it once its sandbox is gone.
  Task<> supervise(std::shared_ptr<Supervisor> supervisor);

  store::Store& store;
  Node& node;
  Clock& clock;
  Snapshots& snapshots;
  Isolation isolation;  // Of every new VM.
  Admission admission;
  std::map<SandboxId, std::shared_ptr<Supervisor>> supervisors = {};
  std::optional<OnExit> exit = {};  // Set once the server is stopping.
  TaskGroup tasks;
};

}  // namespace airlock::control
