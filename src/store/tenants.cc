#include "store/tenants.h"

namespace airlock::store {

Result<> ensure_tenant(Database& db, const TenantId& tenant, Time now) {
  TRY(db.execute("INSERT INTO tenants (tenant, created_at) VALUES (?, ?) ON CONFLICT DO NOTHING",
                 {tenant.name, now}));
  return {};
}

Result<> insert_key(Database& db, const TenantId& tenant, const std::string& hash, Time now) {
  TRY(db.execute("INSERT INTO api_keys (hash, tenant, origin, created_at) VALUES (?, ?, 'issued', ?)",
                 {hash, tenant.name, now}));
  return {};
}

Result<> replace_bootstrap_key(Database& db, const TenantId& tenant, const std::string& hash, Time now) {
  TRY(db.execute("DELETE FROM api_keys WHERE tenant = ? AND origin = 'bootstrap' AND hash <> ?",
                 {tenant.name, hash}));
  TRY(
      db.execute("INSERT INTO api_keys (hash, tenant, origin, created_at) VALUES (?, ?, 'bootstrap', ?) "
                 "ON CONFLICT DO NOTHING",
                 {hash, tenant.name, now}));
  return {};
}

Result<std::optional<TenantId>> find_key_owner(Database& db, const std::string& hash) {
  TRY(const auto rows, db.query("SELECT tenant FROM api_keys WHERE hash = ?", {hash}));
  if (rows.empty()) return std::nullopt;
  return TenantId{rows[0][0].text()};
}

}  // namespace airlock::store
