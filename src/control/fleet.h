// The supervisors of all sandboxes, and what they share.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "base/clock.h"
#include "control/admission.h"
#include "control/events.h"
#include "control/grants.h"
#include "control/templates/templates.h"
#include "control/tenants.h"
#include "model/idempotency.h"
#include "model/node.h"
#include "model/operation.h"

namespace airlock::store {
class Store;
}

namespace airlock::control {

class Network;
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
  HeldPolicy policy;           // A fork's child without one gets its parent's.
  ChosenTemplate source = {};  // Unless it comes from a snapshot.
};

struct Fleet {
  // Another tenant's sandbox is a missing one.
  Result<std::shared_ptr<Supervisor>> find(const TenantId& tenant, SandboxId id) const;

  // Records an operation, and hands it to its sandbox's supervisor. A fork comes with its `children`.
  Task<Result<Operation>> submit(TenantId tenant, SandboxId id, Order order,
                                 std::optional<Idempotency> idempotency = {},
                                 std::vector<Newborn> children = {});

  // As Admission::admit, within the tenant's quotas. Each share includes its part of them.
  enum class Purpose { kSandbox, kLife, kBuilder };  // A life is a VM for a sandbox that has its disk.
  Task<Result<std::vector<Admission::Shares>>> admit(TenantId tenant, Purpose purpose, Resources each,
                                                     size_t count, Time deadline);

  // Likewise, as Admission::hold.
  Admission::Shares hold(const TenantId& tenant, Resources resources);

  // Its rows have just been committed.
  void adopt(Newborn newborn);

  // Runs one of `supervisors`, and forgets it once its sandbox is gone.
  Task<> supervise(std::shared_ptr<Supervisor> supervisor);

  // After a change to the tenant's ceiling or secrets: refreshes the networks whose policies it `bears_on`.
  // Gives those, and any that may still be under an earlier policy.
  std::vector<std::shared_ptr<Network>> refresh_networks(
      const TenantId& tenant, const std::function<bool(const egress::Document&)>& bears_on) const;

  store::Store& store;
  Node& node;
  Clock& clock;
  Snapshots& snapshots;
  Tenants& tenants;
  Events& events;
  Metrics& metrics;
  Isolation isolation;  // Of every new VM.
  Admission admission;
  Grants grants;
  std::map<SandboxId, std::shared_ptr<Supervisor>> supervisors = {};
  std::map<SandboxId, std::shared_ptr<Network>> builders = {};  // The networks of builds' VMs.
  std::optional<OnExit> exit = {};                              // Set once the server is stopping.
  Mutex logging =
      {};  // So that a request waits behind one write to an egress log, however many guests flood.
  TaskGroup tasks;
  TaskGroup pumps;  // Of those logs. Unlike the tasks, they are cancelled at an exit.
};

}  // namespace airlock::control
