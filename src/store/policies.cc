#include "store/policies.h"

#include <vector>

#include "store/columns.h"

namespace airlock::store {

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
  return db.defer("INSERT INTO network_policies (tenant, sandbox_id, document) VALUES (?, ?, ?)",
                  {tenant.name, id.text(), text});
}

Result<> inherit_policy(Database& db, const TenantId& tenant, SandboxId id, SandboxId parent) {
  return db.defer(
      "INSERT INTO network_policies (tenant, sandbox_id, document) "
      "SELECT tenant, ?, document FROM network_policies WHERE tenant = ? AND sandbox_id = ?",
      {id.text(), tenant.name, parent.text()});
}

Result<std::map<SandboxId, egress::Document>> read_all_policies(Database& db) {
  TRY(const auto rows,
      db.query("SELECT sandbox_id, document FROM network_policies WHERE " + is_of_shards_tenants(db)));
  std::map<SandboxId, egress::Document> policies;
  for (const Row& row : rows) {
    TRY(const SandboxId id, decode(row[0], SandboxId::parse));
    TRY(policies[id], read_policy(row[1]));
  }
  return policies;
}

Result<> erase_policy(Database& db, const TenantId& tenant, SandboxId id) {
  return db.defer("DELETE FROM network_policies WHERE tenant = ? AND sandbox_id = ?",
                  {tenant.name, id.text()});
}

Result<> replace_ceiling(Database& db, const TenantId& tenant,
                         const std::optional<egress::Document>& ceiling) {
  TRY(db.defer("DELETE FROM network_ceilings WHERE tenant = ?", {tenant.name}));
  if (!ceiling) return {};
  TRY(const std::string text, text_to_store(*ceiling));
  return db.defer("INSERT INTO network_ceilings (tenant, document) VALUES (?, ?)", {tenant.name, text});
}

Result<std::map<TenantId, egress::Document>> read_all_ceilings(Database& db) {
  TRY(const auto rows, db.query("SELECT tenant, document FROM network_ceilings WHERE " + is_in_shard(db)));
  std::map<TenantId, egress::Document> ceilings;
  for (const Row& row : rows) {
    TRY(ceilings[{row[0].text()}], read_policy(row[1]));
  }
  return ceilings;
}

}  // namespace airlock::store
