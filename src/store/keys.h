// API keys, of which only hashes are kept; and which keys have been handed a sandbox's tokens.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "model/api_key.h"
#include "model/page.h"
#include "store/database.h"

namespace airlock::store {

struct HashedKey {
  std::string hash;
  ApiKey key;
};

Result<> insert_key(Database& db, const HashedKey& hashed);
// Of any tenant, be it valid or not.
Result<std::optional<ApiKey>> find_key(Database& db, const std::string& hash);

Result<int64_t> count_valid_keys(Database& db, const TenantId& tenant, Time now);

// Erases the tenant's keys that have ended, but for the `keep` newest.
Result<> trim_ended_keys(Database& db, const TenantId& tenant, Time now, int64_t keep);

// Newest first.
Result<Page<ApiKey>> list_keys(Database& db, const TenantId& tenant, const PageRequest& page);

// Gives it as it is afterwards, or kNotFound. One that was revoked before keeps that time.
Result<ApiKey> revoke_key(Database& db, const TenantId& tenant, KeyId id, Time now);
Result<> note_key_use(Database& db, const TenantId& tenant, KeyId id, Time now);

// There is one first key. Any other is erased, and one with this hash stays as it is.
Result<> replace_first_key(Database& db, const HashedKey& hashed);

Result<std::vector<HashedKey>> read_all_keys(Database& db);

// Does nothing once the sandbox or the key is gone.
Result<> insert_holder(Database& db, const TenantId& tenant, SandboxId sandbox, KeyId key);
Result<> erase_holder(Database& db, const TenantId& tenant, SandboxId sandbox, KeyId key);
Result<std::map<SandboxId, std::vector<KeyId>>> read_all_holders(Database& db);

}  // namespace airlock::store
