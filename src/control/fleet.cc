#include "control/fleet.h"

#include "control/queue.h"
#include "control/supervisor.h"
#include "store/store.h"

namespace airlock::control {
namespace {

Amounts amounts_of_vms(Resources each, int64_t count) {
  return {{Quota::kVcpu, each.vcpu * count}, {Quota::kMemoryMib, each.memory_mib * count}};
}

Amounts amounts_of_disks(Fleet::Purpose purpose, Resources each, int64_t count) {
  if (purpose == Fleet::Purpose::kLife) return {};
  Amounts amounts{{Quota::kDiskMib, each.disk_mib * count}};
  if (purpose == Fleet::Purpose::kSandbox) amounts[Quota::kSandboxes] = count;
  return amounts;
}

// A sandbox gives back its VM's part of the quotas with its memory, and the rest with its disk.
Admission::Shares claim(Tenants& tenants, const TenantId& tenant, Fleet::Purpose purpose, Resources each) {
  return {.memory = tenants.claim(tenant, amounts_of_vms(each, 1)),
          .disk = tenants.claim(tenant, amounts_of_disks(purpose, each, 1))};
}

Admission::Shares join(const Admission::Shares& first, const Admission::Shares& second) {
  using Both = std::pair<Admission::Share, Admission::Share>;
  return {std::make_shared<Both>(first.memory, second.memory),
          std::make_shared<Both>(first.disk, second.disk)};
}

}  // namespace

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
  events.notice(tenant);
  if (const auto supervisor = find(tenant, id); supervisor && !operation.finished()) {
    (*supervisor)->notice(operation, std::move(children));
  }
  co_return operation;
}

// The quotas are claimed before the wait for room, so that those who wait count against them.
Task<Result<std::vector<Admission::Shares>>> Fleet::admit(TenantId tenant, Purpose purpose, Resources each,
                                                          size_t count, Time deadline) {
  if (purpose != Purpose::kLife) CO_TRY(co_await tenants.check_storage(tenant));
  Amounts wanted = amounts_of_vms(each, static_cast<int64_t>(count));
  wanted.merge(amounts_of_disks(purpose, each, static_cast<int64_t>(count)));
  CO_TRY(tenants.check_room(tenant, wanted));
  std::vector<Admission::Shares> claims;
  while (claims.size() < count) claims.push_back(claim(tenants, tenant, purpose, each));

  if (purpose == Purpose::kLife) each.disk_mib = 0;
  const auto haste = purpose == Purpose::kBuilder ? Admission::Haste::kNone : Admission::Haste::kSome;
  CO_TRY(auto shares, co_await admission.admit(each, count, deadline, haste));
  std::ranges::transform(shares, claims, shares.begin(), join);
  co_return shares;
}

Admission::Shares Fleet::hold(const TenantId& tenant, Resources resources) {
  return join(admission.hold(resources), claim(tenants, tenant, Purpose::kSandbox, resources));
}

void Fleet::adopt(Newborn newborn) {
  const auto supervisor =
      std::make_shared<Supervisor>(*this, std::move(newborn.sandbox), std::move(newborn.env),
                                   std::move(newborn.policy), std::move(newborn.shares));
  supervisor->come_from(std::move(newborn.source));
  supervisor->notice(newborn.create);
  events.notice(supervisor->tenant());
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
