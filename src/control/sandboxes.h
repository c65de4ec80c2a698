// Creates, finds, changes and deletes sandboxes. Every call checks its input, and treats another tenant's
// sandbox, operation or snapshot as a missing one.
//
// A change is durable before its call returns, and from then on its work goes on even if the caller is
// cancelled. A call that fails has changed nothing. A replay gives the first request's operation, as it
// stands now.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/keyed_mutex.h"
#include "control/fleet.h"
#include "control/templates/templates.h"
#include "model/page.h"

namespace airlock::control {

// How many sandboxes a server that is stopping suspends at once.
inline constexpr size_t kSuspendsAtOnce = 4;

class Sandboxes {
 public:
  // See Fleet.
  struct Peers {
    store::Store& store;
    Node& node;
    Clock& clock;
    Snapshots& snapshots;
    Tenants& tenants;
    Events& events;
    Metrics& metrics;
  };

  Sandboxes(const Executor& executor, Peers peers, Templates& templates, Builds& builds, const NodeInfo& info,
            const AdmissionOptions& options, std::string master_key);
  ~Sandboxes();

  // Returns once the sandbox is admitted and recorded, with the operation that launches it. See Admission
  // and Tenants for the wait and the refusals. A network policy is kInvalid if it names a secret that the
  // tenant lacks, or has a credential that the ceiling could never let through. The first use of an image
  // waits for its build.
  Task<Result<Operation>> create(TenantId tenant, SandboxSpec spec, std::optional<Idempotency> idempotency);

  // Likewise, once all the children are admitted. They exist from when the operation has its snapshot.
  Task<Result<Operation>> fork(TenantId tenant, SandboxId id, ForkSpec spec,
                               std::optional<Idempotency> idempotency);

  // Queues an operation of any kind that has no call of its own here. Whether the sandbox's state allows it
  // shows only when its turn comes.
  Task<Result<Operation>> submit(TenantId tenant, SandboxId id, Order order,
                                 std::optional<Idempotency> idempotency);

  // Works in every state. Cancels the operations that wait, and the making of a VM. If the node cannot remove
  // the sandbox, the operation fails, and the sandbox is `failed` and can be deleted again.
  Task<Result<Operation>> remove(TenantId tenant, SandboxId id, std::optional<Idempotency> idempotency);

  // Takes effect at once, so the operation has ended. A new idle policy restarts the idle clocks. A network
  // policy is in force on return, from a replay too; see Networks for the one failure that leaves a change.
  Task<Result<Operation>> update(TenantId tenant, SandboxId id, SandboxChange change,
                                 std::optional<Idempotency> idempotency);

  // Gives the one stage of a simple idle policy a new time, from now, and says when that ends. Wakes nothing.
  // Any other policy is kConflict, with the detail `reason` (policy_not_simple).
  Task<Result<Time>> set_timeout(TenantId tenant, SandboxId id, Duration timeout,
                                 std::optional<Idempotency> idempotency);

  enum class Move {
    kEitherWay,  // The only one that gives an Expiry, which deletes it, to a sandbox that has none.
    kOnlyLater,
    kAfterWake,  // Replaces the end that a wake gave it. One that was set since then moves only later.
  };

  // Makes its Expiry end `time` from now. A wake that is recorded after this gives it a new end.
  Task<Result<>> move_end(TenantId tenant, SandboxId id, Duration time, Move move);

  // Has it leave its node, through a snapshot: one that runs is suspended and woken, one that is paused is
  // suspended, and any other has its disk stored. Returns once that is over. kConflict while it has
  // operations to finish.
  Task<Result<>> evacuate(TenantId tenant, SandboxId id);

  Task<Result<Sandbox>> get(TenantId tenant, SandboxId id);

  // What its present VM has used, by the host's measure. Nothing if it has none.
  Task<Result<std::optional<Duration>>> cpu_time(TenantId tenant, SandboxId id);

  // A page stops early rather than pass 8 MiB of JSON.
  Task<Result<Page<Sandbox>>> list(TenantId tenant, SandboxFilter filter, PageRequest page);

  // Operations are kept for 24 hours after they end.
  Task<Result<Operation>> get_operation(TenantId tenant, OperationId id);

  // The last `count` of a sandbox's that have ended, the latest first.
  Task<Result<std::vector<Operation>>> get_history(TenantId tenant, SandboxId id, size_t count);

  // The operation once it has finished or, with no error, as it stands after `limit`.
  Task<Result<Operation>> wait_for_operation(TenantId tenant, OperationId id, Duration limit);

  // The way to a sandbox's VM. Costs no query.
  Result<std::shared_ptr<Supervisor>> find(const TenantId& tenant, SandboxId id) const {
    return fleet_.find(tenant, id);
  }

  // Ends once no sandbox is running, or has an operation to finish.
  Task<> wait_until_idle();

  // For the other parts of the control plane.
  Fleet& fleet() { return fleet_; }

  // See Control::start and Control::shut_down.
  Task<Result<>> recover();
  Task<Result<>> shut_down(OnExit exit);

 private:
  // Requests with one key take turns, so that a later one replays the first and does not compete with it for
  // room.
  struct Turn {
    Mutex::Lock lock;
    std::optional<Operation> earlier;
  };
  Task<Result<Turn>> take_turn(TenantId tenant, std::optional<SandboxId> target,
                               std::optional<Idempotency> idempotency);
  Task<Result<std::vector<Admission::Shares>>> admit(const Sandbox& like, OperationKind kind, size_t count,
                                                     Time deadline);
  Task<Result<Sandbox>> describe(TenantId tenant, const SandboxSpec& spec, ChosenTemplate& chosen);

  Fleet fleet_;
  Templates& templates_;
  Builds& builds_;
  KeyedMutex turns_;
};

}  // namespace airlock::control
