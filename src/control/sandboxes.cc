#include "control/sandboxes.h"

#include <algorithm>

#include "control/queue.h"
#include "control/supervisor.h"
#include "store/operations.h"
#include "store/store.h"

namespace airlock::control {

using store::Database;

Sandboxes::Sandboxes(const Executor& executor, Peers peers, Templates& templates, Builds& builds,
                     const NodeInfo& info, const AdmissionOptions& options, std::string master_key)
    : fleet_{.store = peers.store,
             .node = peers.node,
             .clock = peers.clock,
             .snapshots = peers.snapshots,
             .tenants = peers.tenants,
             .events = peers.events,
             .metrics = peers.metrics,
             .isolation = info.isolation,
             .admission{peers.clock, info, options},
             .grants = Grants{std::move(master_key)},
             .tasks = TaskGroup{executor},
             .pumps = TaskGroup{executor}},
      templates_{templates},
      builds_{builds} {}

Sandboxes::~Sandboxes() = default;

Task<Result<Operation>> Sandboxes::submit(TenantId tenant, SandboxId id, Order order,
                                          std::optional<Idempotency> idempotency) {
  CO_TRY(validate(order));
  if (idempotency) CO_TRY(validate(*idempotency));
  co_return co_await fleet_.submit(std::move(tenant), id, std::move(order), std::move(idempotency));
}

Task<Result<Operation>> Sandboxes::remove(TenantId tenant, SandboxId id,
                                          std::optional<Idempotency> idempotency) {
  return submit(std::move(tenant), id, {.kind = OperationKind::kDelete}, std::move(idempotency));
}

Task<Result<Sandbox>> Sandboxes::get(TenantId tenant, SandboxId id) {
  CO_TRY(const auto supervisor, find(tenant, id));
  co_return supervisor->view();
}

Task<Result<std::optional<Duration>>> Sandboxes::cpu_time(TenantId tenant, SandboxId id) {
  CO_TRY(const auto supervisor, find(tenant, id));
  if (!has_vm(supervisor->record().state)) co_return std::nullopt;
  const Result<Duration> time = co_await fleet_.node.cpu_time(supervisor->ref());
  co_return time ? std::optional{*time} : std::nullopt;  // It may just have ended.
}

// Only its supervisor knows that an operation has begun, or that it is still tidying up after its commit.
Task<Result<Operation>> Sandboxes::get_operation(TenantId tenant, OperationId id) {
  CO_TRY(const Operation stored, co_await fleet_.store.read([&](Database& db) {
    return store::get_operation(db, tenant, id.text());
  }));
  const auto supervisor = find(tenant, stored.sandbox);
  const Operation* const queued = supervisor ? (*supervisor)->find_operation(id) : nullptr;
  co_return queued != nullptr ? *queued : stored;
}

Task<Result<std::vector<Operation>>> Sandboxes::get_history(TenantId tenant, SandboxId id, size_t count) {
  co_return co_await fleet_.store.read(
      [&](Database& db) { return store::get_history(db, tenant, id, count); });
}

Task<Result<Operation>> Sandboxes::wait_for_operation(TenantId tenant, OperationId id, Duration limit) {
  CO_TRY(const Operation operation, co_await get_operation(tenant, id));
  const auto supervisor = find(tenant, operation.sandbox);
  if (operation.finished() || !supervisor || limit <= 0s) co_return operation;
  co_await race((*supervisor)->wait_for(id), fleet_.clock.sleep(limit));
  co_return co_await get_operation(tenant, id);
}

Task<> Sandboxes::wait_until_idle() {
  while (true) {
    const auto found =
        std::ranges::find_if(fleet_.supervisors, [](const auto& entry) { return !entry.second->is_idle(); });
    if (found == fleet_.supervisors.end()) co_return;
    const auto supervisor = found->second;
    co_await supervisor->wait_until([&] { return supervisor->is_idle(); });
  }
}

}  // namespace airlock::control
