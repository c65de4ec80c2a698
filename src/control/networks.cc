#include "control/networks.h"

#include <string>
#include <utility>

#include "control/supervisor.h"
#include "model/egress/compile.h"
#include "model/egress/suggest.h"
#include "store/egress_log.h"
#include "store/policies.h"
#include "store/store.h"

namespace airlock::control {
namespace {

using store::Database;

Task<Result<std::vector<LoggedDecision>>> read_fresh(Fleet& fleet, TenantId tenant, SandboxId id,
                                                     uint64_t after, size_t most) {
  CO_TRY(const auto supervisor, fleet.find(tenant, id));
  co_await supervisor->network()->catch_up();
  co_return co_await fleet.store.read(
      [&](Database& db) { return store::read_decisions(db, tenant, id, after, most); });
}

}  // namespace

Task<Result<egress::Document>> Networks::get_policy(TenantId tenant, SandboxId id) {
  CO_TRY(const auto supervisor, fleet_.find(tenant, id));
  auto policy = supervisor->network()->unsealed_policy();
  if (!policy) co_return fail(Code::kNotFound, "sandbox {} has no network policy", id.text());
  co_return *std::move(policy);
}

Task<Result<egress::Document>> Networks::get_ceiling(TenantId tenant) {
  const auto& ceiling = fleet_.grants.of(tenant).ceiling;
  if (!ceiling) co_return fail(Code::kNotFound, "there is no network ceiling");
  co_return *ceiling;
}

Task<Result<>> Networks::set_ceiling(TenantId tenant, std::optional<egress::Document> ceiling) {
  if (ceiling) {
    CO_TRY(egress::check_ceiling(*ceiling));
    CO_TRY(egress::check_document(*ceiling, ""));
  }
  CO_TRY(co_await fleet_.store.write(
      store::Survives::kPowerCut, [&](Database& db) { return store::replace_ceiling(db, tenant, ceiling); }));
  fleet_.grants.of(tenant).ceiling = std::move(ceiling);
  auto changing = fleet_.refresh_networks(tenant, [](const egress::Document&) { return true; });
  co_return co_await wait_until_in_force(std::move(changing));
}

Task<Result<Page<LoggedDecision>>> Networks::read_log(TenantId tenant, SandboxId id, uint64_t after,
                                                      uint64_t limit) {
  CO_TRY(const size_t size, page_size({.limit = limit}));
  Page<LoggedDecision> page;
  CO_TRY(page.items, co_await read_fresh(fleet_, std::move(tenant), id, after, size + 1));
  if (page.items.size() > size) {
    page.items.pop_back();
    page.next_cursor = std::to_string(page.items.back().seq);
  }
  co_return page;
}

// It does not catch up, or a guest that is being followed could set the pace of the writes.
Task<Result<std::vector<LoggedDecision>>> Networks::follow_log(TenantId tenant, SandboxId id,
                                                               uint64_t after) {
  CO_TRY(const size_t size, page_size({}));
  while (true) {
    CO_TRY(const auto supervisor, fleet_.find(tenant, id));
    const uint64_t seen = supervisor->network()->log_changes();
    CO_TRY(auto lines, co_await fleet_.store.read(
                           [&](Database& db) { return store::read_decisions(db, tenant, id, after, size); }));
    if (!lines.empty()) co_return lines;
    co_await supervisor->network()->wait_for_log(seen);
  }
}

Task<Result<egress::Document>> Networks::suggest_policy(TenantId tenant, SandboxId id) {
  CO_TRY(auto lines, co_await read_fresh(fleet_, std::move(tenant), id, 0, 2 * kMostLogLinesOfAKind));
  std::vector<egress::Decision> decisions;
  decisions.reserve(lines.size());
  for (LoggedDecision& line : lines) decisions.push_back(std::move(line.decision));
  co_return egress::suggest(decisions);
}

}  // namespace airlock::control
