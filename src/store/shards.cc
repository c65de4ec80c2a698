#include "store/shards.h"

#include "base/crypto.h"
#include "store/database.h"

namespace airlock::store {

int shard_of(const TenantId& tenant) {
  return static_cast<unsigned char>(from_hex(sha256(tenant.name))->front()) % kShards;
}

std::string is_in_shard(const Database& db) {
  if (!db.shard()) return "1 = 1";
  return fmt::format("get_byte(sha256(convert_to(tenant, 'UTF8')), 0) % {} = {}", kShards, *db.shard());
}

std::string is_of_shards_tenants(const Database& db) {
  if (!db.shard()) return "1 = 1";
  return fmt::format("tenant = ANY (ARRAY(SELECT tenant FROM tenants WHERE {}))", is_in_shard(db));
}

}  // namespace airlock::store
