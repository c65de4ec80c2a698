// A sandbox as its clients see it, and waking it for them.
#include <algorithm>

#include "base/log.h"
#include "control/supervisor.h"
#include "store/keys.h"
#include "store/operations.h"
#include "store/store.h"

namespace airlock::control {
namespace {

using enum OperationKind;
using enum SandboxState;

bool ends_or_freezes_the_vm(OperationKind kind) {
  return kind == kRollback || state_after(kind, kRunning) != kRunning;
}

Failure could_not_wake(const Operation& wake) {
  Failure failure = wake.lacked_room ? fail(Code::kNoCapacity, "") : not_running(wake.sandbox, *wake.outcome);
  if (wake.was_over_quota) failure = quota_exceeded("");
  failure.error().message = fmt::format("wake sandbox {}: {}", wake.sandbox.text(), wake.error);
  return failure;
}

}  // namespace

SandboxState Supervisor::state() const {
  if (is_deleting()) return kDeleting;
  if (queue_.empty()) return sandbox_.state;
  return state_during(queue_.front().operation.kind, sandbox_.state);
}

Sandbox Supervisor::view() const {
  Sandbox sandbox = sandbox_;
  sandbox.state = state();
  if (sandbox.state != kFailed) sandbox.failure.reset();
  if (!is_deleting()) sandbox.expires_at = timers_.next_end();
  return sandbox;
}

const Operation* Supervisor::find_operation(OperationId id) const {
  const auto found = std::ranges::find(queue_, id, [](const Job& job) { return job.operation.id; });
  return found == queue_.end() ? nullptr : &found->operation;
}

Task<> Supervisor::wait_for(OperationId id) {
  return wait_until([this, id] { return gave_up_ || find_operation(id) == nullptr; });
}

Task<> Supervisor::wait_until(std::function<bool()> condition) {
  while (!condition()) co_await changed_.wait();
}

void Supervisor::add_holder(KeyId key) {
  const bool is_new = std::erase(holders_, key) == 0;
  std::optional<KeyId> replaced;
  if (is_new && holders_.size() >= kMostHolders) {
    replaced = holders_.front();
    holders_.erase(holders_.begin());
  }
  holders_.push_back(key);
  if (is_new) fleet_.tasks.spawn(save_holder(key, replaced));
}

// Without its record the token works until a restart, and then again once its client has connected anew.
Task<> Supervisor::save_holder(KeyId key, std::optional<KeyId> replaced) {
  const auto self = shared_from_this();
  const auto saved =
      co_await fleet_.store.write(store::Survives::kCrash, [&](store::Database& db) -> Result<> {
        if (replaced) TRY(store::erase_holder(db, tenant(), sandbox_.id, *replaced));
        return store::insert_holder(db, tenant(), sandbox_.id, key);
      });
  if (!saved) log::warning("record a token of sandbox {}: {}", ref().id.text(), saved.error().message);
}

void Supervisor::announce() {
  ++changes_;
  changed_.notify_all();
}

// Nothing is taken behind a delete.
bool Supervisor::is_deleting() const {
  return gone_ || (!queue_.empty() && queue_.back().operation.kind == kDelete);
}

bool Supervisor::is_usable() const {
  const auto interrupts = [](const Job& job) { return ends_or_freezes_the_vm(job.operation.kind); };
  return sandbox_.state == kRunning && std::ranges::none_of(queue_, interrupts) &&
         !(decided_ && ends_or_freezes_the_vm(*decided_));
}

SandboxState Supervisor::destination() const {
  if (is_deleting()) return kDeleting;
  SandboxState state = sandbox_.state;
  for (const Job& job : queue_) state = state_after(job.operation.kind, state).value_or(state);
  return decided_ ? state_after(*decided_, state).value_or(state) : state;
}

Failure Supervisor::refusal() const {
  const SandboxState end = destination();
  const bool on_the_way = queue_.size() == 1 && state() != kRunning;
  return not_running(sandbox_.id, on_the_way ? state() : end);
}

Result<> Supervisor::check_alive() const {
  const SandboxState end = destination();
  if (end == kRunning || is_asleep(end)) return {};
  return refusal();
}

Result<> Supervisor::check_reachable(Use use) const {
  const SandboxState end = destination();
  const bool wakes = sandbox_.wakes_on_any_use || sandbox_.lifecycle.idle.wakes_on(use);
  if (end == kRunning || (is_asleep(end) && wakes)) return {};
  return refusal();
}

// The wake that it took, if any, to put the sandbox on its way to running.
Task<Result<std::optional<OperationId>>> Supervisor::summon(Use use) {
  CO_TRY(check_reachable(use));
  if (destination() == kRunning) co_return std::nullopt;
  CO_TRY(const Operation wake, co_await fleet_.submit(tenant(), ref().id, {.kind = kWake}));
  co_return wake.id;
}

Task<Result<Supervisor::Hold>> Supervisor::use(Use use) {
  while (!is_usable()) {
    CO_TRY(const auto id, co_await summon(use));
    if (!id) {
      co_await changed_.wait();
      continue;
    }
    co_await wait_for(*id);
    if (is_usable()) break;
    CO_TRY(const Operation wake, co_await fleet_.store.read([&](store::Database& db) {
      return store::get_operation(db, tenant(), id->text());
    }));
    if (wake.state == OperationState::kFailed) co_return could_not_wake(wake);
  }
  co_return co_await hold(use);
}

// If the wake cannot be begun, the use itself will say so.
Task<> Supervisor::expect(Use use) {
  const Hold held = co_await hold(use);
  std::ignore = co_await summon(use);
}

Task<Supervisor::Hold> Supervisor::hold(Use use) {
  timers_.enter(use);
  Hold held{nullptr, [self = shared_from_this(), use](void*) {
              self->timers_.leave(use);
              if (!self->timers_.in_use()) self->announce();
            }};
  if (!timers_.is_marked()) co_await save_activity();
  co_return held;
}

}  // namespace airlock::control
