// What only a cluster records, and so only PostgreSQL has: who owns each shard, the nodes and their leases,
// and where each life is. docs/cluster.md says how they work together.
#pragma once

#include <map>
#include <set>

#include "model/ids.h"
#include "model/nodes.h"
#include "model/quota.h"
#include "model/session.h"
#include "store/database.h"

namespace airlock::store {

// Records a setting unless there is one of that name, and gives the one that stands.
Result<std::string> settle_setting(Database& db, std::string_view name, const std::string& value);
Result<> put_setting(Database& db, std::string_view name, const std::string& value);

// A replica is present for as long as its connection lasts, which ends after `patience` without a query.
// `replica` is from 1 to 2^31 - 1.
Result<> announce_replica(Database& db, int64_t replica, Duration patience);
Result<> withdraw_replica(Database& db);
Result<std::set<int64_t>> present_replicas(Database& db);

struct ShardRow {
  int shard = 0;
  int64_t epoch = 0;
  std::optional<int64_t> owner;
  std::string address;  // The owner's.
};

// In order.
Result<std::vector<ShardRow>> read_shards(Database& db);

// Gives the shard to `owner`, or to nobody, in the next epoch; and says so, unless `seen` is out of date.
Result<bool> hand_shard(Database& db, const ShardRow& seen, std::optional<int64_t> owner,
                        const std::string& address);

struct NodeRow {
  std::string id;
  std::string name;
  std::string address;
  NodeMode mode = NodeMode::kOpen;
  bool is_lost = false;
  int64_t term = 0;  // Rises each time that it is given up.
  Time renewed_at;   // By the database's clock. It differs after each renewal.
  std::string report;
};

Result<std::vector<NodeRow>> read_nodes(Database& db);

// Renews the lease of a node that is not lost, or that has forfeited its VMs in its present term.
// A new node begins as lost. Gives its term if it is still lost.
Result<std::optional<int64_t>> renew_node(Database& db, const NodeRow& node,
                                          std::optional<int64_t> forfeited_in);

// Unless it has renewed since it was seen.
Result<bool> give_up_node(Database& db, const NodeRow& seen);

Result<> set_node_mode(Database& db, const std::string& id, NodeMode mode);

// Unless it is not lost.
Result<bool> erase_node(Database& db, const std::string& id);

// A row is written before its life is made, and erased after it is destroyed.
struct LifeRow {
  TenantId tenant;
  SandboxRef sandbox;
  std::string node;
  bool is_doomed = false;  // To be destroyed, once its node can be reached.

  // By its sandbox's record. Only read.
  bool should_have_vm = false;
  bool is_being_made = false;
};

// A shard's. A life whose sandbox has no row, such as a builder's, is doomed.
Result<std::vector<LifeRow>> read_lives(Database& db, int shard);
Result<> put_life(Database& db, const LifeRow& life);
Result<> erase_life(Database& db, const LifeRow& life);

// By node, without the doomed.
Result<std::map<std::string, int64_t>> count_lives(Database& db);

// For a request's way to its shard. Knowing a tenant is no authority.
Result<std::optional<TenantId>> find_tenant_of(Database& db, SandboxId sandbox);
Result<std::optional<TenantId>> find_tenant_of(Database& db, SessionId session);

// What the sandboxes on record take of their tenants' quotas.
Result<std::map<TenantId, Amounts>> read_all_usage(Database& db);

}  // namespace airlock::store
