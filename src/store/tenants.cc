#include "store/tenants.h"

#include "store/columns.h"

namespace airlock::store {
namespace {

Result<Amounts> get_quotas(Database& db, const TenantId& tenant) {
  TRY(const auto rows, db.query("SELECT name, amount FROM quotas WHERE tenant = ?", {tenant.name}));
  Amounts limits;
  for (const Row& row : rows) {
    TRY(const Quota quota, decode(row[0], parse_quota));
    limits[quota] = row[1].integer();
  }
  return limits;
}

}  // namespace

Result<bool> ensure_tenant(Database& db, const TenantId& tenant, Time now) {
  TRY(const int64_t added,
      db.execute("INSERT INTO tenants (tenant, created_at) VALUES (?, ?) ON CONFLICT DO NOTHING",
                 {tenant.name, now}));
  return added > 0;
}

Result<Amounts> change_quotas(Database& db, const TenantId& tenant, const QuotaChange& change) {
  for (const auto& [quota, limit] : change) {
    TRY(db.execute("DELETE FROM quotas WHERE tenant = ? AND name = ?", {tenant.name, name_of(quota)}));
    if (!limit) continue;
    TRY(db.execute("INSERT INTO quotas (tenant, name, amount) VALUES (?, ?, ?)",
                   {tenant.name, name_of(quota), *limit}));
  }
  return get_quotas(db, tenant);
}

Result<std::vector<TenantRow>> read_all_tenants(Database& db) {
  TRY(const auto rows, db.query("SELECT tenant, created_at FROM tenants"));
  std::vector<TenantRow> tenants;
  for (const Row& row : rows) {
    TenantRow& tenant = tenants.emplace_back(TenantRow{.id = {row[0].text()}, .created_at = row[1].time()});
    TRY(tenant.limits, get_quotas(db, tenant.id));
  }
  return tenants;
}

}  // namespace airlock::store
