#include "model/operation.h"

#include <utility>

#include "model/checks.h"
#include "model/snapshot.h"

namespace airlock {
namespace {

using enum OperationKind;
using enum SandboxState;

constexpr std::array<std::string_view, 14> kKindNames{
    "create_sandbox",  "delete_sandbox",     "update_sandbox",   "pause_sandbox", "resume_sandbox",
    "suspend_sandbox", "wake_sandbox",       "restore_sandbox",  "stop_sandbox",  "kill_sandbox",
    "start_sandbox",   "checkpoint_sandbox", "rollback_sandbox", "fork_sandbox"};
constexpr std::array<std::string_view, 5> kStateNames{"queued", "running", "succeeded", "failed", "canceled"};
constexpr std::array<std::string_view, 3> kCauseNames{"request", "policy", "shutdown"};

std::string_view way_out_of(SandboxState state) {
  if (is_asleep(state)) return "; wake it";
  return state == kCreating ? "" : "; start it";
}

}  // namespace

std::string_view name_of(OperationKind kind) { return kKindNames.at(static_cast<size_t>(kind)); }
std::string_view name_of(OperationState state) { return kStateNames.at(static_cast<size_t>(state)); }
std::string_view name_of(Cause cause) { return kCauseNames.at(static_cast<size_t>(cause)); }

std::optional<OperationKind> parse_operation_kind(std::string_view name) {
  return parse_enum<OperationKind>(kKindNames, name);
}

std::optional<OperationState> parse_operation_state(std::string_view name) {
  return parse_enum<OperationState>(kStateNames, name);
}

std::optional<Cause> parse_cause(std::string_view name) { return parse_enum<Cause>(kCauseNames, name); }

std::string_view verb_of(OperationKind kind) { return name_of(kind).substr(0, name_of(kind).find('_')); }

Result<> validate(const Order& order) {
  if (order.label) TRY(validate_label(*order.label));
  return check_text("snapshot_name", order.snapshot_name, kMostLabelBytes);
}

// An operation whose end has been reached already succeeds, and does nothing.
Result<SandboxState> state_after(OperationKind kind, SandboxState state) {
  const auto to = [&](SandboxState end, std::initializer_list<SandboxState> from) -> Result<SandboxState> {
    if (state == end || std::ranges::count(from, state) > 0) return end;
    return fail(Code::kConflict, "cannot {} a sandbox that is {}{}", verb_of(kind), name_of(state),
                way_out_of(state));
  };
  switch (kind) {
    case kCreate:
      return state == kCreating ? kRunning : state;
    case kPause:
      return to(kPaused, {kRunning});
    case kResume:
      return to(kRunning, {kPaused});
    case kSuspend:
      return to(kSuspended, {kRunning, kPaused});
    case kWake:
      return to(kRunning, {kPaused, kSuspended});
    case kRestore:
      return to(kRunning, {kSuspended});
    case kStop:
    case kKill:
      return state == kFailed ? kFailed : to(kStopped, {kRunning, kPaused, kSuspended});
    case kStart:
      return to(kRunning, {kSuspended, kStopped, kFailed});
    case kRollback:
      return kRunning;
    case kDelete:
      return kDeleting;
    case kUpdate:
    case kCheckpoint:
    case kFork:
      return state;
  }
  std::unreachable();
}

SandboxState state_during(OperationKind kind, SandboxState state) {
  if (kind == kCheckpoint && has_vm(state)) return kSuspending;  // As in SPACE.
  if (kind == kRollback) return kRestoring;
  const SandboxState end = state_after(kind, state).value_or(state);
  if (end == state || state == kCreating) return state;
  if (end == kPaused) return kPausing;
  if (end == kSuspended) return kSuspending;
  if (end == kStopped) return kStopping;
  if (end != kRunning) return end;
  if (kind == kStart) return kStarting;
  return state == kPaused ? kResuming : kRestoring;
}

}  // namespace airlock
