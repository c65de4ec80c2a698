// The loop: when to do which operation, and how its outcome is recorded.
#include "control/supervisor.h"

#include <algorithm>

#include "base/log.h"
#include "base/log_fields.h"
#include "control/snapshots.h"
#include "store/events.h"
#include "store/operations.h"
#include "store/policies.h"
#include "store/sandboxes.h"
#include "store/snapshots.h"
#include "store/store.h"

namespace airlock::control {
namespace {

using store::Database;
using store::Survives;
using enum OperationKind;
using enum SandboxState;

constexpr Duration kRetryDelay = 1s;

void log_failure(const Operation& operation) {
  log::write(
      log::Level::kWarning,
      fmt::format("{} sandbox {}: {}", verb_of(operation.kind), operation.sandbox.text(), operation.error),
      {{"tenant", operation.tenant.name},
       {"target", operation.sandbox.text()},
       {"operation_id", operation.id.text()}});
}

}  // namespace

Supervisor::Supervisor(Fleet& fleet, Sandbox sandbox, Environment env, HeldPolicy policy,
                       Admission::Shares shares)
    : fleet_{fleet},
      sandbox_{std::move(sandbox)},
      env_{std::move(env)},
      network_{std::make_shared<Network>(fleet, sandbox_.tenant, sandbox_.id, std::move(policy))},
      shares_{std::move(shares)},
      timers_{sandbox_, fleet.clock} {}

void Supervisor::notice(const Operation& operation, std::vector<Newborn> children) {
  if (find_operation(operation.id) != nullptr) return;
  queue_.push_back({.operation = operation, .children = std::move(children)});
  queue_.back().operation.state = OperationState::kQueued;
  announce();
}

void Supervisor::notice_settings(const Sandbox& changed, bool restart_idle_clocks) {
  sandbox_.metadata = changed.metadata;
  sandbox_.lifecycle = changed.lifecycle;
  sandbox_.ingress = changed.ingress;
  sandbox_.updated_at = changed.updated_at;
  if (restart_idle_clocks) {
    timers_.restart_idle_clocks(changed.updated_at);
    fleet_.tasks.spawn(save_activity());  // A commit that was on its way may have written the old times.
  }
  announce();
}

Supervisor::Hold Supervisor::defer_timers() {
  ++deferrals_;
  return {nullptr, [self = shared_from_this()](void*) {
            --self->deferrals_;
            self->announce();
          }};
}

// With OnExit::kKeep the queue is left to the next server, but for a create, which a fork may be waiting for.
Task<> Supervisor::run() {
  while (!gone_ && !gave_up_) {
    if (!fleet_.exit) co_await mind_timers();
    if (!queue_.empty() && (fleet_.exit != OnExit::kKeep || queue_.front().operation.kind == kCreate)) {
      co_await perform_next();
    } else if (!fleet_.exit) {
      co_await rest();
    } else {
      if (timers_.is_marked()) co_await save_activity();
      break;
    }
  }
}

Task<Result<>> Supervisor::suspend_for_exit() {
  if (!gave_up_ && has_vm(sandbox_.state)) {
    CO_TRY(co_await fleet_.submit(tenant(), ref().id, {.kind = kSuspend, .cause = Cause::kShutdown}));
  }
  while (!queue_.empty() && !gave_up_) co_await perform_next();
  const bool leaves_vm = has_vm(sandbox_.state) || (sandbox_.in_snapshot && !lives_.empty());
  if (gone_ || !leaves_vm) co_return Result<>{};
  co_return fail(Code::kInternal, "its VM is still there");
}

// From the moment of a decision the sandbox is not usable, so no call begins only to be cut off by a timer.
Task<> Supervisor::mind_timers() {
  if (timers_.wants_saving()) co_await save_activity();
  if (queue_.empty() && timers_.wants_cpu_time()) timers_.note_cpu_time(co_await fleet_.node.cpu_time(ref()));
  const auto due = timers_.due();
  const bool cannot_wait = due == kDelete && timers_.has_outlived() && !is_deleting();
  const bool has_turn = queue_.empty() || cannot_wait;
  if (!due || deferrals_ > 0 || !has_turn) co_return;

  decided_ = due;
  const auto submitted = co_await fleet_.submit(tenant(), ref().id, {.kind = *due, .cause = Cause::kPolicy});
  decided_.reset();
  announce();
  if (submitted) co_return;
  log::warning("{} sandbox {}: {}", verb_of(*due), ref().id.text(), submitted.error().message);
  timers_.note_outcome(*due, false);
}

Task<> Supervisor::rest() {
  if (!has_vm(sandbox_.state)) co_return co_await wait_for_work();
  std::optional<Error> exit;
  co_await race(store_in(exit, fleet_.node.wait_for_exit(ref())), wait_for_work());
  if (!exit) co_return;
  log::warning("sandbox {} failed: {}", ref().id.text(), exit->message);
  co_await network_->catch_up();
  network_->forget(sandbox_.generation);
  shares_.memory.reset();
  co_await commit({.state = kFailed, .failure = SandboxFailure::from(*exit)});
}

Task<> Supervisor::wait_for_work() {
  while (queue_.empty() && !fleet_.exit) {
    const auto alarm = deferrals_ > 0 ? std::nullopt : timers_.next();
    const Time now = fleet_.clock.now();
    if (alarm && *alarm <= now) co_return;
    auto changed = wait_until([this, seen = changes_] { return changes_ != seen; });
    co_await (alarm ? race(std::move(changed), fleet_.clock.sleep(*alarm - now)) : std::move(changed));
  }
}

Task<> Supervisor::perform_next() {
  Job& job = queue_.front();
  const OperationKind kind = job.operation.kind;
  job.operation.state = OperationState::kRunning;
  job.operation.started_at = fleet_.clock.now();
  Time mark = job.operation.created_at;
  const auto end_step = [&](Step ended_step) {
    const Time began = std::exchange(mark, fleet_.clock.now());
    fleet_.metrics.observe_step(kind, ended_step, mark - began);
  };
  end_step(Step::kQueue);
  const Result<Change> done = co_await step(job);
  end_step(Step::kPerform);

  Change change = done.value_or(Change{});
  Operation ended = job.operation;
  ended.state = OperationState::kSucceeded;
  if (!done) {
    const bool overtaken = kind != kDelete && is_deleting();
    const auto failure = SandboxFailure::from(done.error());
    ended.state = overtaken ? OperationState::kCanceled : OperationState::kFailed;
    ended.error = overtaken ? "the sandbox was deleted" : failure.reason;
    ended.lacked_room = lacks_room(done.error());
    ended.was_over_quota = is_quota_exceeded(done.error());
    // These two have no state to go back to.
    if (kind == kDelete || sandbox_.state == kCreating) change = {.state = kFailed, .failure = failure};
    if (!overtaken) log_failure(ended);
  }
  if (ended.cause == Cause::kPolicy) timers_.note_outcome(kind, done.has_value());

  const bool had_snapshot = ended.snapshot || sandbox_.snapshot;
  const OperationState outcome = ended.state;
  if (co_await commit(std::move(change), std::move(ended))) {
    end_step(Step::kCommit);
    if (kind != kDelete) co_await tidy();
    end_step(Step::kTidy);
    fleet_.metrics.observe_operation(kind, outcome, mark - job.operation.created_at);
    if (had_snapshot) fleet_.snapshots.collect_soon();
  }
  queue_.pop_front();
  announce();
}

void Supervisor::Change::apply_to(Sandbox& sandbox, Time now) const {
  if (snapshot && !sandbox.in_snapshot) sandbox.snapshot = snapshot->id;
  if (is_shelved) sandbox.in_snapshot = true;
  if (origin) sandbox.snapshot = origin;
  if (generation) sandbox.generation = *generation;
  if (isolation) sandbox.isolation = *isolation;
  if (!state) return;
  if (failure || *state != sandbox.state) sandbox.failure = failure;
  if (generation || *state != sandbox.state || sandbox.wakes_on_any_use) sandbox.updated_at = now;
  if (*state == kRunning && sandbox.state != kCreating && !sandbox.is_meant_to_run()) sandbox.woken_at = now;
  sandbox.state = *state;
  sandbox.in_snapshot = *state == kSuspended || (sandbox.in_snapshot && !generation);
  sandbox.wakes_on_any_use = wakes_on_any_use;
}

// What has happened to a VM cannot be undone for want of a record, so this tries until it succeeds. Only an
// exit, or the loss of its shard, makes it give up.
Task<bool> Supervisor::commit(Change change, std::optional<Operation> ended) {
  const Time now = fleet_.clock.now();
  if (change.state == kRunning) timers_.note_running();
  Sandbox next = sandbox_;
  change.apply_to(next, now);
  const bool erased = next.state == kDeleting;
  if (ended) {
    ended->completed_at = now;
    if (!erased) ended->outcome = next.state;
    if (ended->kind == kSuspend && next.state == kSuspended) ended->snapshot = next.snapshot;
  }

  const auto write = [&](Database& db) -> Result<> {
    if (ended) TRY(store::finish_operation(db, *ended));
    if (!ended && next.state != sandbox_.state) TRY(store::append_change(db, next));
    if (change.snapshot) TRY(store::complete_snapshot(db, *change.snapshot));
    if (erased || (change.snapshot && change.snapshot->kind == SnapshotKind::kPeriodic)) {
      TRY(store::trim_periodic_snapshots(db, next.tenant, next.id,
                                         erased ? 0 : next.lifecycle.checkpoints.keep));
    }
    for (const Newborn& child : change.children) {  // A snapshot has the UUID of the operation that made it.
      TRY(store::insert_sandbox(db, child.sandbox, child.env));
      TRY(child.policy ? store::insert_policy(db, next.tenant, child.sandbox.id, *child.policy)
                       : store::inherit_policy(db, next.tenant, child.sandbox.id, next.id));
      TRY(store::insert_operation(db, child.create, OperationId{change.snapshot->id.uuid}));
    }
    if (erased) return store::erase_sandbox(db, next.tenant, next.id);
    TRY(store::update_sandbox_state(db, next));
    return store::update_sandbox_activity(db, next.tenant, next.id, next.activity);
  };
  // A create whose life exists is rolled forward, so its end need not wait for the disk.
  const bool born = sandbox_.state == kCreating && next.state == kRunning;
  for (bool first = true;; first = false) {
    next.activity = timers_.save();
    const auto written =
        co_await fleet_.store.write_even_if_full(born ? Survives::kCrash : Survives::kPowerCut, write);
    if (written) break;
    if (first) log::error("record the state of sandbox {}: {}", ref().id.text(), written.error().message);
    gave_up_ = fleet_.exit || fleet_.store.is_stale();
    if (gave_up_) co_return false;
    co_await fleet_.clock.sleep(kRetryDelay);
  }
  change.apply_to(sandbox_, now);
  if (change.generation && ended && (ended->kind == kStart || ended->kind == kRollback)) ++timeline_;
  gone_ = erased;
  if (gone_) network_->close();
  fleet_.events.notice(tenant());
  announce();
  co_return true;
}

// A use is not refused for want of its record.
Task<> Supervisor::save_activity() {
  const auto self = shared_from_this();
  const Activity activity = timers_.save();
  const auto saved = co_await fleet_.store.write(Survives::kCrash, [&](Database& db) {
    return store::update_sandbox_activity(db, tenant(), sandbox_.id, activity);
  });
  if (!saved) log::warning("record the use of sandbox {}: {}", ref().id.text(), saved.error().message);
}

// Gives back what the recorded state has no use for. What cannot be destroyed waits for the next call.
Task<> Supervisor::tidy() {
  for (const uint64_t generation : std::set{lives_}) {
    if (generation == sandbox_.generation && !sandbox_.in_snapshot) continue;
    co_await network_->catch_up();
    const auto destroyed = co_await fleet_.node.destroy({sandbox_.id, generation});
    if (!destroyed) {
      log::error("destroy an old life of sandbox {}: {}", ref().id.text(), destroyed.error().message);
      continue;
    }
    lives_.erase(generation);
    network_->forget(generation);
  }
  if (!has_vm(sandbox_.state) && sandbox_.state != kCreating) shares_.memory.reset();
}

}  // namespace airlock::control
