#include "control/queue.h"

#include "store/operations.h"
#include "store/sandboxes.h"
#include "store/snapshots.h"

namespace airlock::control {
namespace {

using store::Database;
using enum OperationKind;

bool may_join(OperationKind kind) { return kind != kCheckpoint && kind != kRollback && kind != kFork; }

std::optional<SnapshotKind> snapshot_made_by(const Order& order) {
  const bool shelves = order.kind == kStop && order.cause == Cause::kShutdown;  // See Sandboxes::evacuate.
  if (order.kind == kSuspend || shelves) return SnapshotKind::kSuspend;
  if (order.kind == kFork) return SnapshotKind::kFork;
  if (order.kind != kCheckpoint) return std::nullopt;
  return order.cause == Cause::kPolicy ? SnapshotKind::kPeriodic : SnapshotKind::kCheckpoint;
}

// The row comes before the capture, so that whatever a crash leaves of it is known to be ours.
Result<SnapshotId> plan_snapshot(Database& db, const Sandbox& sandbox, const Operation& operation,
                                 SnapshotKind kind, const std::optional<std::string>& label) {
  if (kind == SnapshotKind::kCheckpoint) {
    TRY(const int64_t count, store::count_checkpoints(db, sandbox.tenant, sandbox.id));
    if (count >= kMostCheckpoints) {
      return fail(Code::kConflict, "sandbox {} has {} checkpoints; delete some", sandbox.id.text(), count);
    }
  }
  const SnapshotId id{operation.id.uuid};
  TRY(store::insert_snapshot(db, {.id = id,
                                  .tenant = sandbox.tenant,
                                  .sandbox = sandbox.id,
                                  .kind = kind,
                                  .label = label,
                                  .content = id,
                                  .template_ref = sandbox.template_ref,
                                  .template_digest = sandbox.template_digest,
                                  .requested = sandbox.requested,
                                  .resources = sandbox.resources,
                                  .created_at = operation.created_at}));
  return id;
}

Result<Operation> find_or_add(Database& db, const store::Request& request, const Order& order) {
  TRY(const auto queue, store::get_queue(db, request.tenant, *request.target));
  if (!queue.empty() && queue.back().kind == order.kind && may_join(order.kind)) return queue.back();
  TRY(const Sandbox sandbox, get_lasting_sandbox(db, request));
  if (queue.size() >= kMostQueuedOperations && order.kind != kDelete) {
    return fail(Code::kExhausted, "sandbox {} has {} operations waiting", sandbox.id.text(), queue.size());
  }

  Operation operation{.id = OperationId::random(),
                      .tenant = sandbox.tenant,
                      .sandbox = sandbox.id,
                      .kind = order.kind,
                      .cause = order.cause,
                      .disk_only = order.disk_only,
                      .created_at = request.now};
  if (const auto kind = snapshot_made_by(order)) {
    TRY(operation.snapshot, plan_snapshot(db, sandbox, operation, *kind, order.label));
  } else if (order.kind == kRollback) {
    TRY(const Snapshot target, store::find_snapshot(db, sandbox.tenant, sandbox.id, order.snapshot_name));
    operation.snapshot = target.id;
  }
  TRY(store::insert_operation(db, operation));
  return operation;
}

}  // namespace

Result<std::optional<Operation>> replay(Database& db, const store::Request& request) {
  TRY(const auto id, store::find_replay(db, request));
  if (!id) return std::nullopt;
  return store::get_operation(db, request.tenant, *id);
}

Result<Operation> enqueue(Database& db, const store::Request& request, const Order& order) {
  TRY(const auto earlier, replay(db, request));
  if (earlier) return *earlier;
  TRY(Operation operation, find_or_add(db, request, order));
  TRY(store::record_replay(db, request, operation.id.text()));
  return operation;
}

Result<Sandbox> get_lasting_sandbox(Database& db, const store::Request& request) {
  TRY(const auto queue, store::get_queue(db, request.tenant, *request.target));
  if (!queue.empty() && queue.back().kind == kDelete)
    return not_running(*request.target, SandboxState::kDeleting);
  return store::get_sandbox(db, request.tenant, *request.target);
}

}  // namespace airlock::control
