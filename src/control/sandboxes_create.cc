// Creates and forks: from a request to sandboxes that are admitted and on record.
#include "control/queue.h"
#include "control/sandboxes.h"
#include "control/snapshots.h"
#include "control/supervisor.h"
#include "control/templates/builds.h"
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

}  // namespace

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

}  // namespace airlock::control
