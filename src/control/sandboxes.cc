#include "control/sandboxes.h"

#include <algorithm>

#include "base/text.h"
#include "control/queue.h"
#include "control/snapshots.h"
#include "control/supervisor.h"
#include "control/templates/builds.h"
#include "store/columns.h"
#include "store/operations.h"
#include "store/policies.h"
#include "store/sandboxes.h"
#include "store/snapshots.h"
#include "store/store.h"

namespace airlock::control {
namespace {

using store::Database;
using store::Survives;

Newborn conceive(Sandbox sandbox, Environment env, HeldPolicy policy, Admission::Shares shares, Time now) {
  sandbox.created_at = sandbox.updated_at = now;
  sandbox.activity = Activity::beginning(now);
  Operation create{.id = OperationId::random(),
                   .tenant = sandbox.tenant,
                   .sandbox = sandbox.id,
                   .snapshot = sandbox.snapshot,
                   .created_at = now};
  return {std::move(sandbox), std::move(env), std::move(create), std::move(shares), std::move(policy)};
}

// A snapshot that cannot be used is the request's fault, as an unknown template is.
Result<Snapshot> as_origin(Result<Snapshot> snapshot) {
  if (snapshot || snapshot.error().code != Code::kNotFound) return snapshot;
  return invalid_field("snapshot", "does not exist");
}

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

Task<Result<Sandboxes::Turn>> Sandboxes::take_turn(TenantId tenant, std::optional<SandboxId> target,
                                                   std::optional<Idempotency> idempotency) {
  Turn turn;
  if (!idempotency) co_return turn;
  CO_TRY(validate(*idempotency));
  turn.lock = co_await turns_.lock(full_key(tenant, *idempotency));
  const store::Request request{
      .tenant = tenant, .idempotency = idempotency, .target = target, .now = fleet_.clock.now()};
  CO_TRY(turn.earlier, co_await fleet_.store.read([&](Database& db) { return replay(db, request); }));
  co_return turn;
}

Task<Result<std::vector<Admission::Shares>>> Sandboxes::admit(const Sandbox& like, OperationKind kind,
                                                              size_t count, Time deadline) {
  const Time began = fleet_.clock.now();
  auto shares = co_await fleet_.admit(like.tenant, Fleet::Purpose::kSandbox, like.resources, count, deadline);
  fleet_.metrics.observe_step(kind, Step::kAdmit, fleet_.clock.now() - began);
  co_return shares;
}

// All but its id and its times. Sets `chosen` unless it comes from a snapshot.
Task<Result<Sandbox>> Sandboxes::describe(TenantId tenant, const SandboxSpec& spec, ChosenTemplate& chosen) {
  Sandbox sandbox{.tenant = tenant,
                  .name = spec.name,
                  .template_ref = spec.template_ref,
                  .requested = spec.resources,
                  .metadata = spec.metadata,
                  .isolation = fleet_.isolation,
                  .snapshot = spec.snapshot,
                  .lifecycle = Lifecycle::standard().with(spec.lifecycle),
                  .ingress = spec.ingress};
  if (!spec.snapshot) {
    CO_TRY(chosen, co_await (spec.image ? builds_.obtain_image(tenant, *spec.image)
                                        : templates_.resolve(tenant, spec.template_ref)));
    if (spec.image) sandbox.template_ref = chosen.release ? spec.image->reference : chosen.name;
    sandbox.template_digest = chosen.digest;
    sandbox.resources = spec.resources.or_defaults(chosen.resources);
    co_return sandbox;
  }
  CO_TRY(const Snapshot origin, as_origin(co_await fleet_.snapshots.get(tenant, *spec.snapshot)));
  if (spec.resources.or_defaults(origin.resources) != origin.resources) {
    co_return invalid_field("resources", "must be those of the snapshot");
  }
  sandbox.parent = {origin.sandbox, origin.id};
  sandbox.template_ref = origin.template_ref;
  sandbox.template_digest = origin.template_digest;
  sandbox.requested = origin.requested;
  sandbox.resources = origin.resources;
  co_return sandbox;
}

Task<Result<Operation>> Sandboxes::create(TenantId tenant, SandboxSpec spec,
                                          std::optional<Idempotency> idempotency) {
  CO_TRY(validate(spec));
  Time deadline = fleet_.admission.deadline();
  CO_TRY(const Turn turn, co_await take_turn(tenant, std::nullopt, idempotency));
  if (turn.earlier) co_return *turn.earlier;

  CO_TRY(HeldPolicy policy, fleet_.grants.accept(tenant, spec.network_policy));
  ChosenTemplate chosen;
  CO_TRY(Sandbox sandbox, co_await describe(tenant, spec, chosen));
  if (spec.image) deadline = fleet_.admission.deadline();  // A build may have taken minutes.
  CO_TRY(auto shares, co_await admit(sandbox, OperationKind::kCreate, 1, deadline));
  sandbox.id = SandboxId::random();
  if (!spec.snapshot) sandbox.id = co_await fleet_.node.reserve(sandbox.template_digest, sandbox.resources);

  const store::Request request{.tenant = tenant, .idempotency = idempotency, .now = fleet_.clock.now()};
  Newborn newborn = conceive(std::move(sandbox), std::move(spec.env), std::move(policy),
                             std::move(shares.front()), request.now);
  newborn.create.disk_only = spec.disk_only;
  newborn.source = std::move(chosen);
  const Operation operation = newborn.create;
  CO_TRY(co_await fleet_.store.write(Survives::kPowerCut, [&](Database& db) -> Result<> {
    if (spec.snapshot) TRY(as_origin(store::get_snapshot(db, tenant, *spec.snapshot)));  // Still.
    TRY(store::insert_sandbox(db, newborn.sandbox, newborn.env));
    if (newborn.policy) TRY(store::insert_policy(db, tenant, newborn.sandbox.id, *newborn.policy));
    TRY(store::insert_operation(db, operation));
    return store::record_replay(db, request, operation.id.text());
  }));
  fleet_.adopt(std::move(newborn));
  co_return operation;
}

Task<Result<Operation>> Sandboxes::fork(TenantId tenant, SandboxId id, ForkSpec spec,
                                        std::optional<Idempotency> idempotency) {
  CO_TRY(validate(spec));
  const Time deadline = fleet_.admission.deadline();
  CO_TRY(const Turn turn, co_await take_turn(tenant, id, idempotency));
  if (turn.earlier) co_return *turn.earlier;

  CO_TRY(const auto supervisor, find(tenant, id));
  Sandbox parent = supervisor->view();
  spec.env.merge(Environment{supervisor->env()});
  spec.metadata.merge(parent.metadata);
  CO_TRY(validate(spec));
  CO_TRY(const HeldPolicy policy, fleet_.grants.accept(tenant, spec.network_policy));
  CO_TRY(auto all_shares, co_await admit(parent, OperationKind::kFork, spec.count, deadline));

  std::vector<Newborn> children;
  children.reserve(all_shares.size());
  for (Admission::Shares& shares : all_shares) {
    Sandbox child{.id = SandboxId::random(),
                  .tenant = tenant,
                  .name = spec.name,
                  .template_ref = parent.template_ref,
                  .template_digest = parent.template_digest,
                  .requested = parent.requested,
                  .resources = parent.resources,
                  .metadata = spec.metadata,
                  .isolation = parent.isolation,
                  .lifecycle = parent.lifecycle.with(spec.lifecycle),
                  .ingress = parent.ingress.inherited()};
    children.push_back(conceive(std::move(child), spec.env, policy, std::move(shares), fleet_.clock.now()));
  }
  co_return co_await fleet_.submit(tenant, id, {.kind = OperationKind::kFork}, idempotency,
                                   std::move(children));
}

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
