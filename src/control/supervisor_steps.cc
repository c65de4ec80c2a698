// What each operation asks of the node.
#include <algorithm>

#include "control/build/engine.h"
#include "control/sealing.h"
#include "control/supervisor.h"
#include "store/operations.h"
#include "store/snapshots.h"
#include "store/store.h"

namespace airlock::control {

using store::Database;
using enum OperationKind;
using enum SandboxState;

Task<Result<Supervisor::Change>> Supervisor::step(Job& job) {
  const Operation& operation = job.operation;
  const OperationKind kind = operation.kind;
  if (kind != kDelete && is_deleting()) co_return refusal();
  const SandboxState state = sandbox_.state;
  CO_TRY(const SandboxState end, state_after(kind, state));
  const bool is_there = end == state;

  switch (kind) {
    case kCreate:
      if (!is_there) co_return co_await create(operation);
      co_return Change{};
    case kDelete:
      co_return co_await destroy();
    case kPause:
      if (!is_there) CO_TRY(co_await fleet_.node.pause(ref()));
      break;
    case kSuspend:
      if (!is_there) co_return co_await suspend(job);
      break;
    case kResume:
    case kWake:
    case kRestore:
      if (state == kSuspended) co_return co_await wake();
      if (!is_there) CO_TRY(co_await fleet_.node.resume(ref()));
      break;
    case kStop:
    case kKill:
      if (has_vm(state)) CO_TRY(co_await stop());
      if (operation.snapshot && !has_vm(state)) co_return co_await shelve(job);
      break;
    case kStart:
      if (!is_there) co_return co_await start();
      break;
    case kCheckpoint: {
      CO_TRY(co_await fleet_.tenants.check_storage(tenant()));
      CO_TRY(Snapshot snapshot, co_await capture(job));
      co_return Change{.snapshot = std::move(snapshot)};
    }
    case kRollback:
      co_return co_await restore(*operation.snapshot, operation.disk_only, next_generation());
    case kFork:
      co_return co_await fork(job);
    case kUpdate:  // Has ended by the time that it is recorded.
      break;
  }
  co_return Change{.state = end};
}

Task<Result<Supervisor::Change>> Supervisor::create(const Operation& operation) {
  const uint64_t generation = unknown_lives_.empty() ? sandbox_.generation : next_generation();
  if (operation.snapshot) co_return co_await restore(*operation.snapshot, operation.disk_only, generation);
  const ChosenTemplate source = std::exchange(source_, {});
  FromTemplate origin;
  if (source.release) {
    CO_TRY(origin.release, image_of(fleet_.grants, tenant(), source.name, *source.release));
  }
  co_return co_await begin_life(std::move(origin), generation);
}

// The VM stays, frozen, until the commit.
Task<Result<Supervisor::Change>> Supervisor::suspend(const Job& job) {
  CO_TRY(Snapshot snapshot, co_await capture(job));
  if (!snapshot.has_memory) co_return fail(Code::kConflict, "the VM ended before it could be saved");
  // One that its owner had paused must not begin to expire.
  const bool stays_asleep = sandbox_.lifecycle.expiry && !sandbox_.is_meant_to_run();
  co_return Change{.state = kSuspended,
                   .wakes_on_any_use = job.operation.cause == Cause::kShutdown && !stays_asleep,
                   .snapshot = std::move(snapshot)};
}

Task<Result<Supervisor::Change>> Supervisor::shelve(const Job& job) {
  CO_TRY(Snapshot snapshot, co_await capture(job));
  co_return Change{.snapshot = std::move(snapshot), .is_shelved = true};
}

Task<Result<Supervisor::Change>> Supervisor::wake() {
  auto woken = co_await restore(*sandbox_.snapshot, /*disk_only=*/false, next_generation());
  if (!woken && !lacks_room(woken.error()) && !is_quota_exceeded(woken.error()) &&
      !is_unreadable_secret(woken.error()) && !fleet_.exit) {
    woken.error().message += "; the sandbox is still suspended, and start would boot it from its disk alone";
  }
  co_return woken;
}

Task<Result<Supervisor::Change>> Supervisor::start() {
  CO_TRY(check_has_disk());
  if (sandbox_.in_snapshot)
    co_return co_await restore(*sandbox_.snapshot, /*disk_only=*/true, next_generation());
  co_return co_await begin_life(FromDisk{sandbox_.generation}, next_generation());
}

// Each child is created by a supervisor of its own. One that fails stays, like any other failed create.
Task<Result<Supervisor::Change>> Supervisor::fork(Job& job) {
  Operation& operation = job.operation;
  if (operation.children.empty()) CO_TRY(co_await beget(job));
  for (const Operation& create : operation.children) {
    if (const auto child = fleet_.find(tenant(), create.sandbox)) co_await (*child)->wait_for(create.id);
  }
  CO_TRY(const Operation stored, co_await fleet_.store.read([&](Database& db) {
    return store::get_operation(db, operation.tenant, operation.id.text());
  }));
  const auto& creates = stored.children;
  if (creates.empty() || std::ranges::count(creates, OperationState::kSucceeded, &Operation::state) > 0) {
    co_return Change{};
  }
  co_return fail(Code::kInternal, "no child could be started: {}", creates.front().error);
}

// The children are recorded together with their snapshot, so a fork that fails before then leaves none.
Task<Result<>> Supervisor::beget(Job& job) {
  if (job.children.empty())
    co_return fail(Code::kUnavailable, "the server restarted before the fork was made");
  if (fleet_.exit == OnExit::kSuspend) co_return shutting_down();
  CO_TRY(const Snapshot snapshot, co_await capture(job));
  for (Newborn& child : job.children) {
    child.sandbox.parent = {sandbox_.id, snapshot.id};
    child.sandbox.snapshot = child.create.snapshot = snapshot.id;
    child.sandbox.created_at = child.sandbox.updated_at = child.create.created_at = snapshot.created_at;
    child.sandbox.activity = Activity::beginning(snapshot.created_at);
  }
  if (!co_await commit({.snapshot = snapshot, .children = job.children})) co_return shutting_down();
  for (Newborn& child : std::exchange(job.children, {})) {
    // With no co_await since the commit, this is the policy that it copied.
    if (!child.policy) child.policy = network_->policy();
    job.operation.children.push_back(child.create);
    fleet_.adopt(std::move(child));
  }
  co_return Result<>{};
}

// If the node fails, the VM may still be there, so it keeps its shares.
Task<Result<Supervisor::Change>> Supervisor::destroy() {
  std::set<uint64_t> generations = unknown_lives_;
  generations.insert(lives_.begin(), lives_.end());
  for (const uint64_t generation : generations) {
    const auto destroyed = co_await fleet_.node.destroy({sandbox_.id, generation});
    if (!destroyed) co_return while_doing("delete", destroyed.error());
    lives_.erase(generation);
    unknown_lives_.erase(generation);
    network_->forget(generation);
  }
  shares_ = {};
  co_return Change{.state = kDeleting};
}

Task<Result<>> Supervisor::stop() {
  co_await network_->catch_up();
  CO_TRY(co_await fleet_.node.stop(ref()));
  network_->forget(sandbox_.generation);
  co_return Result<>{};
}

// A sandbox that is in a snapshot already is not woken: the new one shares that one's content.
Task<Result<Snapshot>> Supervisor::capture(const Job& job) {
  CO_TRY(check_has_disk());
  CO_TRY(Snapshot snapshot, co_await read_snapshot(*job.operation.snapshot));
  Result<Snapshot> latest = no_such_snapshot("");
  if (sandbox_.snapshot) latest = co_await read_snapshot(*sandbox_.snapshot);

  if (sandbox_.in_snapshot) {
    if (!latest) co_return Failure{latest.error()};
    if (!job.children.empty())
      CO_TRY(co_await fleet_.node.check_room({tenant(), latest->content}, job.children.size()));
    snapshot.content = latest->content;
    snapshot.has_memory = sandbox_.state == kSuspended;
    snapshot.logical_bytes = latest->logical_bytes;
  } else {
    const CaptureRequest request{.sandbox = ref(),
                                 .tenant = tenant(),
                                 .id = snapshot.content,
                                 .like = latest ? std::optional{latest->content} : std::nullopt,
                                 .then_pause = job.operation.kind == kSuspend,
                                 .restores = job.children.size(),
                                 .replaces = job.tried_before};
    CO_TRY(const SnapshotSize size, co_await fleet_.node.capture(request));
    snapshot.has_memory = size.has_memory;
    snapshot.logical_bytes = size.logical_bytes;
    snapshot.stored_bytes = size.stored_bytes;
    fleet_.tenants.note_stored(tenant(), size.stored_bytes);
  }
  if (job.operation.disk_only) snapshot.has_memory = false;
  snapshot.created_at = fleet_.clock.now();
  co_return snapshot;
}

Task<Result<Supervisor::Change>> Supervisor::restore(SnapshotId id, bool disk_only, uint64_t generation) {
  CO_TRY(const Snapshot snapshot, co_await read_snapshot(id));
  const FromSnapshot origin{.id = snapshot.content, .disk_only = disk_only || !snapshot.has_memory};
  auto begun = co_await begin_life(origin, generation);
  if (begun) begun->origin = id;
  if (begun || snapshot.content == id) co_return begun;
  co_return while_doing(fmt::format("restore {}", id.text()), begun.error());  // The node knows another name.
}

// The one step that is given up for a delete, or for an exit that would only suspend the sandbox again.
Task<Result<Supervisor::Change>> Supervisor::begin_life(Origin origin, uint64_t generation) {
  const SandboxLaunch launch{.sandbox = {sandbox_.id, generation},
                             .tenant = tenant(),
                             .template_digest = sandbox_.template_digest,
                             .resources = sandbox_.resources,
                             .origin = origin};
  const auto is_unwanted = [this] { return is_deleting() || fleet_.exit == OnExit::kSuspend; };
  std::optional<Result<>> created;
  if (!is_unwanted()) co_await race(store_in(created, admit_and_create(launch)), wait_until(is_unwanted));
  if (!created) co_return is_deleting() ? refusal() : shutting_down();
  if (!*created) co_return Failure{created->error()};
  lives_.insert(generation);
  co_return Change{.state = kRunning,
                   .generation = generation,
                   .isolation = fleet_.node.isolation_of(launch.sandbox).value_or(fleet_.isolation)};
}

Task<Result<>> Supervisor::admit_and_create(SandboxLaunch launch) {
  if (!shares_.memory) {
    const Time began = fleet_.clock.now();
    CO_TRY(auto shares, co_await fleet_.admit(tenant(), Fleet::Purpose::kLife, launch.resources, 1,
                                              fleet_.admission.deadline()));
    fleet_.metrics.observe_step(queue_.front().operation.kind, Step::kAdmit, fleet_.clock.now() - began);
    shares_.memory = std::move(shares.front().memory);
  }
  co_return co_await network_->create(std::move(launch));
}

// Even a deleted one: it is kept for as long as an unfinished operation needs it.
Task<Result<Snapshot>> Supervisor::read_snapshot(SnapshotId id) {
  co_return co_await fleet_.store.read(
      [&](Database& db) { return store::get_snapshot_in_any_state(db, tenant(), id); });
}

Result<> Supervisor::check_has_disk() const {
  if (sandbox_.in_snapshot || lives_.contains(sandbox_.generation)) return {};
  return fail(Code::kConflict, "sandbox {} has no disk", sandbox_.id.text());
}

uint64_t Supervisor::next_generation() const {
  uint64_t last = sandbox_.generation;
  for (const auto* lives : {&lives_, &unknown_lives_}) {
    if (!lives->empty()) last = std::max(last, *lives->rbegin());
  }
  return last + 1;
}

}  // namespace airlock::control
