#include "store/operations.h"

#include "store/columns.h"

namespace airlock::store {
namespace {

constexpr std::string_view kColumns = "tenant, id, sandbox_id, kind, state, error, created_at, completed_at";

Result<Operation> read_operation(const Row& row) {
  Operation operation{.tenant = {row[0].text()}, .error = row[5].text(), .created_at = row[6].time()};
  TRY(operation.id, decode(row[1], OperationId::parse));
  TRY(operation.sandbox, decode(row[2], SandboxId::parse));
  TRY(operation.kind, decode(row[3], parse_operation_kind));
  TRY(operation.state, decode(row[4], parse_operation_state));
  if (!row[7].is_null()) operation.completed_at = row[7].time();
  return operation;
}

}  // namespace

Result<> insert_operation(Database& db, const Operation& operation) {
  TRY(db.execute(
      fmt::format("INSERT INTO operations ({}) VALUES (?, ?, ?, ?, ?, ?, ?, ?)", kColumns),
      {operation.tenant.name, operation.id.text(), operation.sandbox.text(), name_of(operation.kind),
       name_of(operation.state), operation.error, operation.created_at, operation.completed_at}));
  return {};
}

Result<Operation> get_operation(Database& db, const TenantId& tenant, const std::string& id) {
  TRY(const auto rows,
      db.query(fmt::format("SELECT {} FROM operations WHERE tenant = ? AND id = ?", kColumns),
               {tenant.name, id}));
  if (rows.empty()) return fail(Code::kNotFound, "there is no operation {}", id);
  return read_operation(rows[0]);
}

Result<std::optional<Operation>> find_unfinished_operation(Database& db, const TenantId& tenant,
                                                           SandboxId sandbox) {
  const std::string sql = fmt::format(
      "SELECT {} FROM operations WHERE tenant = ? AND sandbox_id = ? AND completed_at IS NULL", kColumns);
  TRY(const auto rows, db.query(sql, {tenant.name, sandbox.text()}));
  if (rows.empty()) return std::nullopt;
  return read_operation(rows[0]);
}

Result<> finish_operation(Database& db, const TenantId& tenant, SandboxId sandbox, OperationState state,
                          const std::string& error, Time now) {
  TRY(
      db.execute("UPDATE operations SET state = ?, error = ?, completed_at = ? "
                 "WHERE tenant = ? AND sandbox_id = ? AND completed_at IS NULL",
                 {name_of(state), error, now, tenant.name, sandbox.text()}));
  return {};
}

}  // namespace airlock::store
