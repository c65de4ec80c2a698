// Tenants and their quotas.
#pragma once

#include <vector>

#include "model/quota.h"
#include "model/tenant.h"
#include "store/database.h"

namespace airlock::store {

struct TenantRow {
  TenantId id;
  Time created_at;
  Amounts limits;
};

// Says whether it is new.
Result<bool> ensure_tenant(Database& db, const TenantId& tenant, Time now);

// Gives its limits afterwards.
Result<Amounts> change_quotas(Database& db, const TenantId& tenant, const QuotaChange& change);

Result<std::vector<TenantRow>> read_all_tenants(Database& db);

}  // namespace airlock::store
