#include "control/fleet.h"

#include "control/queue.h"
#include "control/supervisor.h"
#include "store/store.h"

namespace airlock::control {

Result<std::shared_ptr<Supervisor>> Fleet::find(const TenantId& tenant, SandboxId id) const {
  const auto found = supervisors.find(id);
  if (found == supervisors.end() || found->second->tenant() != tenant || found->second->gone()) {
    return no_such_sandbox(id);
  }
  return found->second;
}

Task<Result<Operation>> Fleet::submit(TenantId tenant, SandboxId id, Order order,
                                      std::optional<Idempotency> idempotency, std::vector<Newborn> children) {
  if (exit && order.cause != Cause::kShutdown) co_return shutting_down();
  const store::Request request{
      .tenant = tenant, .idempotency = idempotency, .target = id, .now = clock.now()};
  const auto job = [&](store::Database& db) { return enqueue(db, request, order); };
  // A full disk must not refuse what would relieve it.
  const bool relieves = order.kind == OperationKind::kDelete || order.kind == OperationKind::kStop ||
                        order.kind == OperationKind::kKill;
  CO_TRY(const Operation operation,
         co_await (relieves ? store.write_even_if_full(store::Survives::kPowerCut, job)
                            : store.write(store::Survives::kPowerCut, job)));
  if (const auto supervisor = find(tenant, id); supervisor && !operation.finished()) {
    (*supervisor)->notice(operation, std::move(children));
  }
  co_return operation;
}

void Fleet::adopt(Newborn newborn) {
  const auto supervisor =
      std::make_shared<Supervisor>(*this, std::move(newborn.sandbox), std::move(newborn.env),
                                   std::move(newborn.policy), std::move(newborn.shares));
  supervisor->come_from(std::move(newborn.source));
  supervisor->notice(newborn.create);
  supervisors.emplace(supervisor->ref().id, supervisor);
  tasks.spawn(supervise(supervisor));
}

Task<> Fleet::supervise(std::shared_ptr<Supervisor> supervisor) {
  co_await supervisor->run();
  if (supervisor->gone()) supervisors.erase(supervisor->ref().id);
}

std::vector<std::shared_ptr<Network>> Fleet::refresh_networks(
    const TenantId& tenant, const std::function<bool(const egress::Document&)>& bears_on) const {
  std::vector<std::shared_ptr<Network>> changing;
  const auto refresh = [&](const std::shared_ptr<Network>& network) {
    if (network->tenant() != tenant) return;
    const bool is_affected = network->policy() && bears_on(*network->policy());
    if (is_affected) network->refresh();
    if (is_affected || network->is_changing()) changing.push_back(network);
  };
  for (const auto& [id, supervisor] : supervisors) refresh(supervisor->network());
  for (const auto& [id, network] : builders) refresh(network);
  return changing;
}

}  // namespace airlock::control
