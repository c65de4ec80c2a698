#include "store/policies.h"

#include <vector>

namespace airlock::store {
namespace {

Result<std::optional<egress::Document>> read_document(const std::vector<Row>& rows) {
  if (rows.empty()) return std::nullopt;
  return read_policy(rows[0][0]);
}

}  // namespace

Result<egress::Document> read_policy(const Value& column) {
  auto document = egress::parse_stored_document(column.text());
  if (document) return *std::move(document);
  return fail(Code::kInternal, "database: cannot make sense of a network policy: {}",
              document.error().message);
}

// A row that could not be read back would keep the next server from starting.
Result<std::string> text_to_store(const egress::Document& document) {
  std::string text = egress::to_json(document);
  TRY(read_policy(text));
  return text;
}

Result<> insert_policy(Database& db, const TenantId& tenant, SandboxId id, const egress::Document& policy) {
  TRY(const std::string text, text_to_store(policy));
  TRY(db.execute("INSERT INTO network_policies (tenant, sandbox_id, document) VALUES (?, ?, ?)",
                 {tenant.name, id.text(), text}));
  return {};
}

Result<> inherit_policy(Database& db, const TenantId& tenant, SandboxId id, SandboxId parent) {
  TRY(
      db.execute("INSERT INTO network_policies (tenant, sandbox_id, document) "
                 "SELECT tenant, ?, document FROM network_policies WHERE tenant = ? AND sandbox_id = ?",
                 {id.text(), tenant.name, parent.text()}));
  return {};
}

Result<std::optional<egress::Document>> find_policy(Database& db, const TenantId& tenant, SandboxId id) {
  TRY(const auto rows, db.query("SELECT document FROM network_policies WHERE tenant = ? AND sandbox_id = ?",
                                {tenant.name, id.text()}));
  return read_document(rows);
}

Result<> erase_policy(Database& db, const TenantId& tenant, SandboxId id) {
  TRY(db.execute("DELETE FROM network_policies WHERE tenant = ? AND sandbox_id = ?",
                 {tenant.name, id.text()}));
  return {};
}

Result<> replace_ceiling(Database& db, const TenantId& tenant,
                         const std::optional<egress::Document>& ceiling) {
  TRY(db.execute("DELETE FROM network_ceilings WHERE tenant = ?", {tenant.name}));
  if (!ceiling) return {};
  TRY(const std::string text, text_to_store(*ceiling));
  TRY(db.execute("INSERT INTO network_ceilings (tenant, document) VALUES (?, ?)", {tenant.name, text}));
  return {};
}

Result<std::optional<egress::Document>> find_ceiling(Database& db, const TenantId& tenant) {
  TRY(const auto rows, db.query("SELECT document FROM network_ceilings WHERE tenant = ?", {tenant.name}));
  return read_document(rows);
}

}  // namespace airlock::store
