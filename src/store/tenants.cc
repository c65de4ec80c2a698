#include "store/tenants.h"

#include "store/columns.h"

namespace airlock::store {
namespace {

Result<std::map<TenantId, Amounts>> select_quotas(Database& db, std::string_view rest,
                                                  const Parameters& parameters) {
  TRY(const auto rows, db.query(fmt::format("SELECT tenant, name, amount FROM quotas {}", rest), parameters));
  std::map<TenantId, Amounts> limits;
  for (const Row& row : rows) {
    TRY(const Quota quota, decode(row[1], parse_quota));
    limits[{row[0].text()}][quota] = row[2].integer();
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
    TRY(db.defer("DELETE FROM quotas WHERE tenant = ? AND name = ?", {tenant.name, name_of(quota)}));
    if (!limit) continue;
    TRY(db.defer("INSERT INTO quotas (tenant, name, amount) VALUES (?, ?, ?)",
                 {tenant.name, name_of(quota), *limit}));
  }
  TRY(auto limits, select_quotas(db, "WHERE tenant = ?", {tenant.name}));
  return limits[tenant];
}

Result<std::vector<TenantRow>> read_all_tenants(Database& db) {
  TRY(const auto rows, db.query("SELECT tenant, created_at FROM tenants"));
  TRY(auto limits, select_quotas(db, "", {}));
  std::vector<TenantRow> tenants;
  for (const Row& row : rows) {
    TenantRow& tenant = tenants.emplace_back(TenantRow{.id = {row[0].text()}, .created_at = row[1].time()});
    tenant.limits = std::move(limits[tenant.id]);
  }
  return tenants;
}

}  // namespace airlock::store
