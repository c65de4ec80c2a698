// Secrets. A value comes here only once it is encrypted.
#pragma once

#include <string>
#include <vector>

#include "model/secret.h"
#include "model/tenant.h"
#include "store/database.h"

namespace airlock::store {

struct SealedSecret {
  SecretRecord record;
  std::string sealed;

  bool operator==(const SealedSecret&) const = default;
};

// Replaces the one of that name, if there is one.
Result<> put_secret(Database& db, const TenantId& tenant, const SealedSecret& secret);
Result<std::map<TenantId, std::vector<SealedSecret>>> read_all_secrets(Database& db);
Result<> erase_secret(Database& db, const TenantId& tenant, const std::string& name);

}  // namespace airlock::store
