#include "control/timers.h"

#include <algorithm>
#include <array>

namespace airlock::control {
namespace {

using enum OperationKind;

// In the order of IdleAction.
constexpr std::array kIdleOperations{kPause, kSuspend, kStop, kDelete};
constexpr std::array kByWeight{kDelete, kStop, kSuspend, kPause, kCheckpoint};

OperationKind operation_for(IdleAction action) { return kIdleOperations.at(static_cast<size_t>(action)); }

Time idle_since(const Activity& activity, IdleSource source, const IdlePolicy& policy) {
  if (source == IdleSource::kCommand) return activity.commanded_at;
  if (source == IdleSource::kAccess) return activity.accessed_at;
  const Time latest =
      policy.most_guest_extension ? activity.accessed_at + *policy.most_guest_extension : Time::max();
  return std::clamp(activity.busy_at, activity.accessed_at, latest);
}

void keep_earliest(std::optional<Time>& earliest, std::optional<Time> time) {
  if (time) earliest = std::min(earliest.value_or(*time), *time);
}

}  // namespace

Timers::Timers(const Sandbox& sandbox, Clock& clock)
    : sandbox_{sandbox}, clock_{clock}, activity_{sandbox.activity} {
  if (activity_.in_use) restart_idle_clocks(clock.now());
  if (is_running()) activity_.busy_at = clock.now();  // Nobody has been watching it.
}

void Timers::enter(Use use) {
  ++users_;
  if (use == Use::kCommand) ++commanders_;
}

void Timers::leave(Use use) {
  --users_;
  activity_.accessed_at = clock_.now();
  if (use != Use::kCommand) return;
  --commanders_;
  activity_.commanded_at = clock_.now();
}

void Timers::restart_idle_clocks(Time since) {
  activity_.accessed_at = std::max(activity_.accessed_at, since);
  activity_.commanded_at = std::max(activity_.commanded_at, since);
}

// The checkpoints that fell due while it did not run are skipped.
void Timers::note_running() {
  restart_idle_clocks(clock_.now());
  cpu_time_.reset();
  sampled_at_ = {};
  const Duration every = sandbox_.lifecycle.checkpoints.every;
  if (every > 0s && !is_running()) {
    activity_.checkpointed_at += (clock_.now() - activity_.checkpointed_at) / every * every;
  }
}

void Timers::note_outcome(OperationKind kind, bool succeeded) {
  if (succeeded) {
    back_offs_.erase(kind);
    if (kind == kCheckpoint) activity_.checkpointed_at = clock_.now();
    return;
  }
  BackOff& back_off = back_offs_[kind];
  back_off.delay = std::clamp(2 * back_off.delay, kFirstBackOff, kLongestBackOff);
  back_off.until = clock_.now() + back_off.delay;
}

// Also just before an action, so that a guest which has only now become busy is spared.
bool Timers::wants_cpu_time() const {
  const auto sample = next_sample();
  return sample && (*sample <= clock_.now() || due());
}

// A guest that cannot be measured counts as busy.
void Timers::note_cpu_time(const Result<Duration>& total) {
  const Time now = clock_.now();
  const Duration span = std::max<Duration>(now - std::exchange(sampled_at_, now), 1s);
  if (!total || (cpu_time_ && *total - *cpu_time_ >= span * kBusyShare)) activity_.busy_at = now;
  if (total) cpu_time_ = *total;
}

Activity Timers::save() {
  activity_ = current();
  activity_.in_use = in_use();
  return activity_;
}

bool Timers::wants_saving() const { return next_save().value_or(Time::max()) <= clock_.now(); }

std::optional<Time> Timers::next_end() const {
  std::optional<Time> earliest;
  if (const auto end = expiry()) earliest = end->at;
  for (const Deadline& deadline : idle_deadlines()) keep_earliest(earliest, deadline.at);
  return earliest;
}

bool Timers::has_outlived() const {
  const Duration most = sandbox_.lifecycle.max_lifetime;
  return most > 0s && sandbox_.created_at + most <= clock_.now();
}

std::optional<OperationKind> Timers::due() const {
  const auto all = deadlines();
  for (const OperationKind kind : kByWeight) {
    const auto has_come = [&](const Deadline& deadline) {
      return deadline.kind == kind && deadline.at <= clock_.now();
    };
    if (std::ranges::any_of(all, has_come)) return kind;
  }
  return std::nullopt;
}

std::optional<Time> Timers::next() const {
  std::optional<Time> earliest = next_sample();
  keep_earliest(earliest, next_save());
  for (const Deadline& deadline : deadlines()) keep_earliest(earliest, deadline.at);
  return earliest;
}

Activity Timers::current() const {
  Activity activity = activity_;
  if (is_running() && users_ > 0) activity.accessed_at = clock_.now();
  if (is_running() && commanders_ > 0) activity.commanded_at = clock_.now();
  return activity;
}

// Of the stages that would change anything.
std::vector<Timers::Deadline> Timers::idle_deadlines() const {
  const IdlePolicy& policy = sandbox_.lifecycle.idle;
  const Activity activity = current();
  const SandboxState state = *state_after(kCreate, sandbox_.state);
  std::vector<Deadline> found;
  for (const IdleStage& stage : policy.stages) {
    const OperationKind kind = operation_for(stage.action);
    if (state_after(kind, state).value_or(state) == state) continue;
    found.push_back({kind, idle_since(activity, stage.source, policy) + stage.after});
  }
  return found;
}

// A failed sandbox has nothing left to save, but is still cleared away.
std::optional<Timers::Deadline> Timers::expiry() const {
  const auto end = sandbox_.end();
  if (!end) return std::nullopt;
  const OperationKind kind = operation_for(sandbox_.lifecycle.expiry->action);
  const bool applies = sandbox_.state == SandboxState::kFailed ? kind == kDelete : sandbox_.is_meant_to_run();
  return applies ? std::optional{Deadline{kind, *end}} : std::nullopt;
}

std::vector<Timers::Deadline> Timers::deadlines() const {
  const Lifecycle& lifecycle = sandbox_.lifecycle;
  std::vector<Deadline> found;
  if (!is_running() || !in_use()) found = idle_deadlines();
  if (const auto end = expiry()) found.push_back(*end);
  if (const auto end = sandbox_.kept_until()) found.push_back({kDelete, *end});
  if (lifecycle.max_lifetime > 0s) found.push_back({kDelete, sandbox_.created_at + lifecycle.max_lifetime});
  if (lifecycle.checkpoints.every > 0s && is_running()) {
    found.push_back({kCheckpoint, activity_.checkpointed_at + lifecycle.checkpoints.every});
  }
  for (Deadline& deadline : found) {
    const auto back_off = back_offs_.find(deadline.kind);
    if (back_off != back_offs_.end()) deadline.at = std::max(deadline.at, back_off->second.until);
  }
  return found;
}

std::optional<Time> Timers::next_sample() const {
  std::optional<Time> earliest;
  for (const IdleStage& stage : sandbox_.lifecycle.idle.stages) {
    if (stage.source != IdleSource::kGuest || !is_running()) continue;
    keep_earliest(earliest, sampled_at_ + std::clamp<Duration>(stage.after / 10, 1s, 1min));
  }
  return earliest;
}

std::optional<Time> Timers::next_save() const {
  if (!is_marked() || in_use()) return std::nullopt;
  return activity_.accessed_at + kQuietBeforeSaving;
}

}  // namespace airlock::control
