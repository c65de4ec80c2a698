// In a cluster, tenants fall into shards, and each shard has one writer at a time.
#pragma once

#include <cstdint>
#include <string>

#include "model/tenant.h"

namespace airlock::store {

class Database;

inline constexpr int kShards = 16;

// The first byte of the SHA-256 of its name, modulo kShards.
int shard_of(const TenantId& tenant);

// The right to write a shard, which lasts until its epoch is raised again.
struct Tenure {
  int shard = 0;
  int64_t epoch = 0;
};

// Conditions that a row's `tenant` is in the shard that `db` has; with no tenure every row meets them. The
// first sifts rows that another index has found. The second finds them, by an index that starts with
// `tenant`.
std::string is_in_shard(const Database& db);
std::string is_of_shards_tenants(const Database& db);

}  // namespace airlock::store
