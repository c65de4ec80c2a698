// Tenants, and the hashes of their API keys.
#pragma once

#include "model/tenant.h"
#include "store/database.h"

namespace airlock::store {

Result<> ensure_tenant(Database& db, const TenantId& tenant, Time now);

Result<> insert_key(Database& db, const TenantId& tenant, const std::string& hash, Time now);

// A tenant has at most one bootstrap key.
Result<> replace_bootstrap_key(Database& db, const TenantId& tenant, const std::string& hash, Time now);

Result<std::optional<TenantId>> find_key_owner(Database& db, const std::string& hash);

}  // namespace airlock::store
