#include "store/operations.h"

#include "store/columns.h"
#include "store/events.h"

namespace airlock::store {
namespace {

constexpr std::string_view kColumns =
    "tenant, id, sandbox_id, kind, cause, snapshot_id, disk_only, state, error, lacked_room, outcome, "
    "created_at, started_at, completed_at, was_over_quota";

Value outcome_of(const Operation& operation) {
  return operation.outcome ? name_of(*operation.outcome) : Value{};
}

Result<std::vector<Operation>> select(Database& db, std::string_view condition, const Parameters& parameters);

Result<Operation> read_operation(Database& db, const Row& row) {
  Operation operation{.tenant = {row[0].text()},
                      .disk_only = row[6].integer() != 0,
                      .error = row[8].text(),
                      .lacked_room = row[9].integer() != 0,
                      .was_over_quota = row[14].integer() != 0,
                      .created_at = row[11].time()};
  TRY(operation.id, decode(row[1], OperationId::parse));
  TRY(operation.sandbox, decode(row[2], SandboxId::parse));
  TRY(operation.kind, decode(row[3], parse_operation_kind));
  TRY(operation.cause, decode(row[4], parse_cause));
  TRY(operation.state, decode(row[7], parse_operation_state));
  if (!row[5].is_null()) {
    TRY(operation.snapshot, decode(row[5], SnapshotId::parse));
  }
  if (!row[10].is_null()) {
    TRY(operation.outcome, decode(row[10], parse_sandbox_state));
  }
  if (!row[12].is_null()) operation.started_at = row[12].time();
  if (!row[13].is_null()) operation.completed_at = row[13].time();
  if (operation.kind == OperationKind::kFork) {
    TRY(operation.children, select(db, "tenant = ? AND fork_id = ? ORDER BY sandbox_id", {row[0], row[1]}));
  }
  return operation;
}

Result<std::vector<Operation>> select(Database& db, std::string_view condition,
                                      const Parameters& parameters) {
  TRY(const auto rows,
      db.query(fmt::format("SELECT {} FROM operations WHERE {}", kColumns, condition), parameters));
  std::vector<Operation> operations;
  for (const Row& row : rows) {
    TRY(operations.emplace_back(), read_operation(db, row));
  }
  return operations;
}

Result<> append_end(Database& db, const Operation& operation) {
  if (operation.state == OperationState::kSucceeded)
    return append_event(db, EventType::kCompleted, operation);
  return append_event(
      db, operation.state == OperationState::kFailed ? EventType::kFailed : EventType::kCanceled, operation);
}

}  // namespace

Result<> insert_operation(Database& db, const Operation& operation, std::optional<OperationId> fork) {
  // clang-format off
  const Parameters values{
      operation.tenant.name, operation.id.text(), operation.sandbox.text(),
      name_of(operation.kind), name_of(operation.cause), text_or_null(operation.snapshot), operation.disk_only,
      name_of(operation.state), operation.error, operation.lacked_room, outcome_of(operation),
      operation.created_at, operation.started_at, operation.completed_at, operation.was_over_quota,
      text_or_null(fork), operation.tenant.name, operation.sandbox.text()};
  // clang-format on
  static const std::string sql = fmt::format(
      "INSERT INTO operations ({}, fork_id, place) VALUES ({}, (SELECT coalesce(max(place), 0) + 1 "
      "FROM operations WHERE tenant = ? AND sandbox_id = ? AND completed_at IS NULL))",
      kColumns, marks(values.size() - 2));
  TRY(db.defer(sql, values));
  TRY(append_event(db, EventType::kCreated, operation));
  return operation.finished() ? append_end(db, operation) : Result<>{};
}

Result<Operation> get_operation(Database& db, const TenantId& tenant, const std::string& id) {
  TRY(auto found, select(db, "tenant = ? AND id = ?", {tenant.name, id}));
  if (found.empty()) return fail(Code::kNotFound, "there is no operation {}", id);
  return std::move(found[0]);
}

Result<std::vector<Operation>> get_queue(Database& db, const TenantId& tenant, SandboxId sandbox) {
  return select(db, "tenant = ? AND sandbox_id = ? AND completed_at IS NULL ORDER BY place",
                {tenant.name, sandbox.text()});
}

Result<std::map<SandboxId, std::vector<Operation>>> read_all_queues(Database& db) {
  TRY(auto all, select(db, fmt::format("completed_at IS NULL AND {} ORDER BY place", is_in_shard(db)), {}));
  std::map<SandboxId, std::vector<Operation>> queues;
  for (Operation& operation : all) queues[operation.sandbox].push_back(std::move(operation));
  return queues;
}

Result<std::vector<Operation>> get_history(Database& db, const TenantId& tenant, SandboxId sandbox,
                                           size_t count) {
  return select(
      db, "tenant = ? AND sandbox_id = ? AND completed_at IS NOT NULL ORDER BY completed_at DESC LIMIT ?",
      {tenant.name, sandbox.text(), count});
}

Result<> finish_operation(Database& db, const Operation& operation) {
  TRY(
      db.defer("UPDATE operations SET state = ?, error = ?, lacked_room = ?, outcome = ?, snapshot_id = ?, "
               "started_at = ?, completed_at = ?, was_over_quota = ? WHERE tenant = ? AND id = ?",
               {name_of(operation.state), operation.error, operation.lacked_room, outcome_of(operation),
                text_or_null(operation.snapshot), operation.started_at, operation.completed_at,
                operation.was_over_quota, operation.tenant.name, operation.id.text()}));
  return append_end(db, operation);
}

}  // namespace airlock::store
