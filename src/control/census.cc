#include "control/census.h"

#include "control/supervisor.h"

namespace airlock::control {
namespace {

void add_amounts(Survey& survey, const TenantId& tenant, const Amounts& amounts) {
  for (const auto& [quota, amount] : amounts) {
    survey.series.push_back(
        {{{"tenant", tenant.name}, {"quota", std::string{name_of(quota)}}}, static_cast<double>(amount)});
  }
}

double bytes_in(uint64_t mib) { return static_cast<double>(mib) * kMiB; }

Survey count_sandboxes(const Fleet& fleet, const std::vector<Tenant>& tenants) {
  std::map<std::pair<TenantId, SandboxState>, double> counts;
  for (const Tenant& tenant : tenants) counts[{tenant.id, SandboxState::kRunning}] = 0;
  for (const auto& [id, sandbox] : fleet.supervisors) ++counts[{sandbox->tenant(), sandbox->state()}];
  Survey survey{"airlock_sandboxes", "Sandboxes on record."};
  for (const auto& [group, count] : counts) {
    survey.series.push_back(
        {{{"tenant", group.first.name}, {"state", std::string{name_of(group.second)}}}, count});
  }
  return survey;
}

Survey show_pools(const Admission& admission, std::string name, std::string help,
                  uint64_t Admission::Pool::* amount) {
  return {std::move(name),
          std::move(help),
          {{{{"resource", "memory"}}, bytes_in(admission.memory().*amount)},
           {{{"resource", "disk"}}, bytes_in(admission.disk().*amount)}}};
}

}  // namespace

Task<std::vector<Survey>> take_census(Fleet& fleet, std::optional<TenantId> only) {
  const std::vector<Tenant> tenants = co_await fleet.tenants.all();
  Survey usage{"airlock_tenant_usage", "What a tenant uses of a quota, in that quota's unit."};
  Survey limits{"airlock_tenant_quota", "A tenant's quota, if it has one."};
  for (const Tenant& tenant : tenants) {
    add_amounts(usage, tenant.id, tenant.used);
    add_amounts(limits, tenant.id, tenant.limits);
  }

  std::vector<std::shared_ptr<Supervisor>> with_vms;
  for (const auto& [id, sandbox] : fleet.supervisors) {
    if (has_vm(sandbox->record().state) && (!only || sandbox->tenant() == *only)) with_vms.push_back(sandbox);
  }
  Survey cpu{"airlock_sandbox_cpu_seconds_total", "CPU time of a sandbox's present VM, as the host sees it."};
  Survey memory{"airlock_sandbox_memory_bytes", "The size of a VM's memory."};
  for (const auto& sandbox : with_vms) {
    const Result<Duration> time = co_await fleet.node.cpu_time(sandbox->ref());
    if (!time) continue;  // It has just ended.
    const std::map<std::string, std::string> labels{{"tenant", sandbox->tenant().name},
                                                    {"sandbox", sandbox->ref().id.text()}};
    cpu.series.push_back({labels, std::chrono::duration<double>{*time}.count()});
    memory.series.push_back({labels, bytes_in(sandbox->record().resources.memory_mib)});
  }

  co_return std::vector{
      count_sandboxes(fleet, tenants),
      std::move(usage),
      std::move(limits),
      show_pools(fleet.admission, "airlock_capacity_bytes", "What the machine may promise, with overcommit.",
                 &Admission::Pool::capacity_mib),
      show_pools(fleet.admission, "airlock_promised_bytes", "What it has promised to sandboxes and builders.",
                 &Admission::Pool::used_mib),
      std::move(cpu),
      std::move(memory)};
}

}  // namespace airlock::control
