// The record of one change to a sandbox, which outlives both the request and the sandbox; and the rules for
// which change leads where.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/units.h"
#include "model/ids.h"
#include "model/sandbox.h"
#include "model/tenant.h"

namespace airlock {

enum class OperationKind {
  kCreate,
  kDelete,
  kUpdate,
  kPause,
  kResume,
  kSuspend,
  kWake,
  kRestore,
  kStop,
  kKill,
  kStart,
  kCheckpoint,
  kRollback,
  kFork,
};
enum class OperationState { kQueued, kRunning, kSucceeded, kFailed, kCanceled };

// Who wanted it: a client, the sandbox's Lifecycle, or a server or a node that is going away.
enum class Cause { kRequest, kPolicy, kShutdown };

// The spellings in the API and in stored data: "create_sandbox", "succeeded", "request" and so on.
std::string_view name_of(OperationKind kind);
std::string_view name_of(OperationState state);
std::string_view name_of(Cause cause);
std::optional<OperationKind> parse_operation_kind(std::string_view name);
std::optional<OperationState> parse_operation_state(std::string_view name);
std::optional<Cause> parse_cause(std::string_view name);

std::string_view verb_of(OperationKind kind);  // "create", "pause" and so on.

// The state that an operation leaves a sandbox in, or kConflict if it cannot be done. Both states are at
// rest.
Result<SandboxState> state_after(OperationKind kind, SandboxState state);

// What a sandbox reads as while the operation runs.
SandboxState state_during(OperationKind kind, SandboxState state);

// For one sandbox, unfinished. A delete is taken even past it.
inline constexpr size_t kMostQueuedOperations = 32;

// What is asked of a sandbox that exists.
struct Order {
  OperationKind kind;
  Cause cause = Cause::kRequest;
  std::optional<std::string> label;  // Of a checkpoint.
  std::string snapshot_name;         // Of a rollback: the id or the label of one of the sandbox's snapshots.
  bool disk_only = false;            // Of a rollback; or of a checkpoint, which then restores no memory.
};

// An error names `label` or `snapshot_name`.
Result<> validate(const Order& order);

struct Operation {
  OperationId id;
  TenantId tenant;
  SandboxId sandbox;
  OperationKind kind = OperationKind::kCreate;
  Cause cause = Cause::kRequest;
  std::optional<SnapshotId> snapshot;  // The one that it starts from, or the one that it makes.
  bool disk_only = false;              // Leaves that snapshot's memory unused.

  OperationState state = OperationState::kQueued;
  std::string error;                    // Why it failed or was canceled.
  bool lacked_room = false;             // It failed for want of memory or storage, and is worth retrying.
  bool was_over_quota = false;          // It failed for its tenant's quota.
  std::optional<SandboxState> outcome;  // What it left the sandbox as.
  std::vector<Operation> children;      // Of a fork: the create of each.

  Time created_at;
  std::optional<Time> started_at;
  std::optional<Time> completed_at;

  bool finished() const { return state >= OperationState::kSucceeded; }
  Time updated_at() const { return completed_at.value_or(started_at.value_or(created_at)); }
  bool operator==(const Operation&) const = default;
};

}  // namespace airlock
