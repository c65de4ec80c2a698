// Creates, finds and deletes sandboxes. Every call checks its input, and treats another tenant's sandbox or
// operation as a missing one.
//
// A change is durable before its call returns, and from then on its work goes on even if the caller is
// cancelled. A call that fails has changed nothing.
#pragma once

#include <map>
#include <memory>
#include <optional>

#include "base/clock.h"
#include "control/admission.h"
#include "control/keyed_mutex.h"
#include "model/idempotency.h"
#include "model/node.h"
#include "model/operation.h"
#include "model/page.h"
#include "model/sandbox.h"

namespace airlock::store {
class Store;
}

namespace airlock::control {

class Supervisor;

class Sandboxes {
 public:
  Sandboxes(const Executor& executor, store::Store& store, Node& node, Clock& clock, const NodeInfo& info,
            const AdmissionOptions& options);
  ~Sandboxes();

  // Returns once the sandbox is admitted and recorded, with the operation that launches it. See Admission
  // for the wait and its refusals. A replay gives the first request's operation, as it stands now.
  Task<Result<Operation>> create(TenantId tenant, SandboxSpec spec, std::optional<Idempotency> idempotency);

  // Works in every state. Cancels a create that is under way, and joins a delete that is. If the node
  // cannot remove the sandbox, the operation fails, and the sandbox is `failed` and can be deleted again.
  Task<Result<Operation>> remove(TenantId tenant, SandboxId id, std::optional<Idempotency> idempotency);

  Task<Result<Sandbox>> get(TenantId tenant, SandboxId id);

  // Newest first. A page stops early rather than pass 8 MiB of JSON.
  Task<Result<Page<Sandbox>>> list(TenantId tenant, SandboxFilter filter, PageRequest page);

  // Operations are kept for 24 hours after they end.
  Task<Result<Operation>> get_operation(TenantId tenant, OperationId id);

  // The operation once it has finished or, with no error, as it stands after `limit`.
  Task<Result<Operation>> wait_for_operation(TenantId tenant, OperationId id, Duration limit);

  // The way to a sandbox's VM. Costs no query.
  Result<std::shared_ptr<Supervisor>> find(const TenantId& tenant, SandboxId id) const;

  // Ends once no sandbox is creating or running.
  Task<> wait_until_idle();

  // See Control::start and Control::shut_down.
  Task<Result<>> recover();
  Task<Result<>> shut_down();

 private:
  Task<Result<Operation>> admit_and_record(TenantId tenant, SandboxSpec spec,
                                           std::optional<Idempotency> idempotency, Time deadline);
  void adopt(const Sandbox& sandbox, std::optional<OperationId> operation, Environment env,
             Admission::Shares shares);
  Task<> supervise(std::shared_ptr<Supervisor> supervisor);

  store::Store& store_;
  Node& node_;
  Clock& clock_;
  Duration admission_wait_;
  Admission admission_;
  KeyedMutex creates_;  // By idempotency key.
  std::map<SandboxId, std::shared_ptr<Supervisor>> supervisors_;
  bool shutting_down_ = false;
  TaskGroup tasks_;
};

}  // namespace airlock::control
