// Changes of a sandbox's settings, which do not wait in its queue.
#include "base/text.h"
#include "control/queue.h"
#include "control/sandboxes.h"
#include "control/supervisor.h"
#include "store/columns.h"
#include "store/operations.h"
#include "store/policies.h"
#include "store/sandboxes.h"
#include "store/store.h"

namespace airlock::control {
namespace {

using store::Database;
using store::Survives;

// Gives the sandbox as it is now.
Result<Sandbox> record_change(Database& db, Sandbox sandbox, const SandboxChange& change, Time now) {
  if (change.metadata) sandbox.metadata = *change.metadata;
  sandbox.lifecycle = sandbox.lifecycle.with(change.lifecycle);
  if (change.port) {
    TRY(sandbox.ingress, sandbox.ingress.with(*change.port, now));
  }
  sandbox.updated_at = now;
  if (change.lifecycle.idle) sandbox.activity.accessed_at = sandbox.activity.commanded_at = now;
  TRY(store::update_sandbox_settings(db, sandbox));
  TRY(store::update_sandbox_activity(db, sandbox.tenant, sandbox.id, sandbox.activity));
  if (change.network_policy) {
    TRY(store::erase_policy(db, sandbox.tenant, sandbox.id));
    if (const auto& policy = change.network_policy->policy)
      TRY(store::insert_policy(db, sandbox.tenant, sandbox.id, *policy));
  }
  return sandbox;
}

Failure policy_not_simple() {
  Failure failure =
      fail(Code::kConflict, "only an idle policy of one access_idle stage has a timeout to set");
  failure.error().details = {{"reason", "policy_not_simple"}};
  return failure;
}

}  // namespace

Task<Result<Operation>> Sandboxes::update(TenantId tenant, SandboxId id, SandboxChange change,
                                          std::optional<Idempotency> idempotency) {
  CO_TRY(validate(change));
  if (idempotency) CO_TRY(validate(*idempotency));
  const Time now = fleet_.clock.now();
  const store::Request request{.tenant = tenant, .idempotency = idempotency, .target = id, .now = now};
  const auto supervisor = find(tenant, id);
  const Supervisor::Hold deferred = supervisor ? (*supervisor)->defer_timers() : nullptr;
  // A replay stands even if its policy would be refused by now.
  Result<HeldPolicy> policy;
  if (change.network_policy) policy = fleet_.grants.accept(tenant, change.network_policy->policy);
  if (policy && *policy) change.network_policy->policy = **policy;  // In the form that is stored.
  std::optional<Sandbox> changed;
  CO_TRY(const Operation operation,
         co_await fleet_.store.write(Survives::kPowerCut, [&](Database& db) -> Result<Operation> {
           TRY(const auto earlier, replay(db, request));
           if (earlier) return *earlier;
           TRY(Sandbox sandbox, get_lasting_sandbox(db, request));
           if (!policy) return Failure{policy.error()};
           TRY(changed, record_change(db, std::move(sandbox), change, now));
           Operation ended{.id = OperationId::random(),
                           .tenant = tenant,
                           .sandbox = id,
                           .kind = OperationKind::kUpdate,
                           .state = OperationState::kSucceeded,
                           .outcome = changed->state,
                           .created_at = now,
                           .started_at = now,
                           .completed_at = now};
           TRY(store::insert_operation(db, ended));
           TRY(store::record_replay(db, request, ended.id.text()));
           return ended;
         }));
  fleet_.events.notice(tenant);
  if (supervisor && changed) {
    (*supervisor)->notice_settings(*changed, change.lifecycle.idle.has_value());
  }
  if (supervisor && change.network_policy) {
    const auto& network = (*supervisor)->network();
    if (changed) {
      network->notice(*std::move(policy));
    } else {
      network->refresh();  // The first request may still be waiting, or have failed to apply it.
    }
    CO_TRY(co_await network->wait_until_in_force());
  }
  co_return operation;
}

// What a replay gives is the deadline itself.
Task<Result<Time>> Sandboxes::set_timeout(TenantId tenant, SandboxId id, Duration timeout,
                                          std::optional<Idempotency> idempotency) {
  CO_TRY(validate_idle_timeout("timeout", timeout));
  if (idempotency) CO_TRY(validate(*idempotency));
  const Time now = fleet_.clock.now();
  const store::Request request{.tenant = tenant, .idempotency = idempotency, .target = id, .now = now};
  const auto supervisor = find(tenant, id);
  const Supervisor::Hold deferred = supervisor ? (*supervisor)->defer_timers() : nullptr;
  std::optional<Sandbox> changed;
  CO_TRY(const int64_t deadline,
         co_await fleet_.store.write(Survives::kPowerCut, [&](Database& db) -> Result<int64_t> {
           TRY(const auto earlier, store::find_replay(db, request));
           if (earlier) return store::decode(*earlier, parse_number<int64_t>);
           TRY(Sandbox sandbox, get_lasting_sandbox(db, request));
           IdlePolicy policy = sandbox.lifecycle.idle;
           if (!policy.is_simple()) return policy_not_simple();
           policy.stages[0].after = timeout;
           TRY(changed, record_change(db, std::move(sandbox), {.lifecycle = {.idle = policy}}, now));
           const int64_t end = store::Value{now + timeout}.integer();
           TRY(store::record_replay(db, request, std::to_string(end)));
           return end;
         }));
  if (supervisor && changed) (*supervisor)->notice_settings(*changed, true);
  co_return store::Value{deadline}.time();
}

Task<Result<>> Sandboxes::move_end(TenantId tenant, SandboxId id, Duration time, Move move) {
  CO_TRY(validate_time_to_live(time));
  CO_TRY(const auto supervisor, find(tenant, id));
  const Supervisor::Hold deferred = supervisor->defer_timers();
  const store::Request request{.tenant = tenant, .target = id, .now = fleet_.clock.now()};
  std::optional<Sandbox> changed;
  CO_TRY(co_await fleet_.store.write(Survives::kPowerCut, [&](Database& db) -> Result<> {
    TRY(Sandbox sandbox, get_lasting_sandbox(db, request));
    const auto& earlier = sandbox.lifecycle.expiry;
    const bool may_shorten = move == Move::kEitherWay ||
                             (move == Move::kAfterWake && earlier && sandbox.woken_at > earlier->since);
    if (!may_shorten && sandbox.end().value_or(Time::max()) >= request.now + time) return {};
    Expiry expiry = earlier.value_or(Expiry::in(time, IdleAction::kDelete));
    expiry.after = time;
    expiry.since = request.now;
    TRY(changed, record_change(db, std::move(sandbox), {.lifecycle = {.expiry = expiry}}, request.now));
    return {};
  }));
  if (changed) supervisor->notice_settings(*changed, false);
  co_return Result<>{};
}

}  // namespace airlock::control
