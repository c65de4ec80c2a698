#include "store/cluster.h"

#include "store/columns.h"

namespace airlock::store {
namespace {

// The first half of the key of each replica's advisory lock.
constexpr int64_t kReplicaLocks = 0x41524550;

Result<std::optional<TenantId>> find_tenant(Database& db, std::string_view sql, std::string id) {
  TRY(const auto rows, db.query(sql, {std::move(id)}));
  if (rows.empty()) return std::nullopt;
  return TenantId{rows[0][0].text()};
}

}  // namespace

Result<std::string> settle_setting(Database& db, std::string_view name, const std::string& value) {
  TRY(const auto rows, db.query("INSERT INTO cluster (name, value) VALUES (?, ?) "
                                "ON CONFLICT (name) DO UPDATE SET name = excluded.name RETURNING value",
                                {name, value}));
  return rows.at(0)[0].text();
}

Result<> put_setting(Database& db, std::string_view name, const std::string& value) {
  TRY(
      db.execute("INSERT INTO cluster (name, value) VALUES (?, ?) "
                 "ON CONFLICT (name) DO UPDATE SET value = excluded.value",
                 {name, value}));
  return {};
}

// The lock is shared, as the replica's last connection may not have timed out yet.
Result<> announce_replica(Database& db, int64_t replica, Duration patience) {
  TRY(db.query("SELECT set_config('idle_session_timeout', ?, false)", {std::to_string(patience / 1ms)}));
  TRY(
      db.query("SELECT pg_try_advisory_lock_shared(CAST(CAST(? AS BIGINT) AS INTEGER), "
               "CAST(CAST(? AS BIGINT) AS INTEGER))",
               {kReplicaLocks, replica}));
  return {};
}

Result<> withdraw_replica(Database& db) { return db.run_script("SELECT pg_advisory_unlock_all()"); }

Result<std::set<int64_t>> present_replicas(Database& db) {
  TRY(const auto rows,
      db.query("SELECT CAST(objid AS BIGINT) FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 2 "
               "AND CAST(classid AS BIGINT) = ? "
               "AND database = (SELECT oid FROM pg_database WHERE datname = current_database())",
               {kReplicaLocks}));
  std::set<int64_t> replicas;
  for (const Row& row : rows) replicas.insert(row[0].integer());
  return replicas;
}

Result<std::vector<ShardRow>> read_shards(Database& db) {
  TRY(const auto rows, db.query("SELECT shard, epoch, owner, address FROM shards ORDER BY shard"));
  std::vector<ShardRow> shards;
  shards.reserve(rows.size());
  for (const Row& row : rows) {
    shards.push_back(
        {static_cast<int>(row[0].integer()), row[1].integer(), row[2].optional_integer(), row[3].text()});
  }
  return shards;
}

// A row that is locked has an owner in the middle of a write, which may never end.
Result<bool> hand_shard(Database& db, const ShardRow& seen, std::optional<int64_t> owner,
                        const std::string& address) {
  TRY(const int64_t changed,
      db.execute("UPDATE shards SET epoch = epoch + 1, owner = ?, address = ? WHERE shard IN "
                 "(SELECT shard FROM shards WHERE shard = ? AND epoch = ? FOR UPDATE SKIP LOCKED)",
                 {owner, address, seen.shard, seen.epoch}));
  return changed > 0;
}

Result<std::vector<NodeRow>> read_nodes(Database& db) {
  TRY(const auto rows,
      db.query("SELECT id, name, address, mode, is_lost, term, renewed_at, report FROM nodes"));
  std::vector<NodeRow> nodes;
  for (const Row& row : rows) {
    TRY(const NodeMode mode, decode(row[3], parse_node_mode));
    nodes.push_back({row[0].text(), row[1].text(), row[2].text(), mode, row[4].integer() != 0,
                     row[5].integer(), row[6].time(), row[7].text()});
  }
  return nodes;
}

// The first term is a time, so that none comes twice even if the node is forgotten in between.
Result<std::optional<int64_t>> renew_node(Database& db, const NodeRow& node,
                                          std::optional<int64_t> forfeited_in) {
  constexpr std::string_view kNow = "CAST(EXTRACT(EPOCH FROM clock_timestamp()) * 1000000000 AS BIGINT)";
  const Blob report{node.report};
  TRY(const int64_t renewed, db.execute(fmt::format("UPDATE nodes SET name = ?, address = ?, is_lost = 0, "
                                                    "renewed_at = GREATEST({}, renewed_at + 1), "
                                                    "report = ? "
                                                    "WHERE id = ? AND (is_lost = 0 OR term = ?)",
                                                    kNow),
                                        {node.name, node.address, report, node.id, forfeited_in}));
  if (renewed > 0) return std::nullopt;
  TRY(const auto rows, db.query(fmt::format("INSERT INTO nodes (id, name, term) VALUES (?, ?, {}) "
                                            "ON CONFLICT (id) DO UPDATE SET name = excluded.name "
                                            "RETURNING term, is_lost",
                                            kNow),
                                {node.id, node.name}));
  if (rows.at(0)[1].integer() == 0) return fail(Code::kUnavailable, "the node joined twice at once");
  return rows[0][0].integer();
}

Result<bool> give_up_node(Database& db, const NodeRow& seen) {
  TRY(const int64_t changed,
      db.execute(
          "UPDATE nodes SET is_lost = 1, term = term + 1 WHERE id = ? AND renewed_at = ? AND is_lost = 0",
          {seen.id, seen.renewed_at}));
  return changed > 0;
}

Result<> set_node_mode(Database& db, const std::string& id, NodeMode mode) {
  TRY(db.execute("UPDATE nodes SET mode = ? WHERE id = ?", {name_of(mode), id}));
  return {};
}

Result<bool> erase_node(Database& db, const std::string& id) {
  TRY(const int64_t erased, db.execute("DELETE FROM nodes WHERE id = ? AND is_lost = 1", {id}));
  return erased > 0;
}

Result<std::vector<LifeRow>> read_lives(Database& db, int shard) {
  TRY(const auto rows,
      db.query("SELECT l.tenant, sandbox_id, l.generation, node_id, "
               "CASE WHEN s.id IS NULL THEN 1 ELSE is_doomed END, "
               "CASE WHEN s.generation = l.generation AND s.state IN ('creating', 'running', 'paused') "
               "THEN 1 ELSE 0 END, "
               "CASE WHEN s.generation = l.generation AND s.state = 'creating' THEN 1 ELSE 0 END "
               "FROM lives l LEFT JOIN sandboxes s ON s.tenant = l.tenant AND s.id = l.sandbox_id "
               "WHERE get_byte(sha256(convert_to(l.tenant, 'UTF8')), 0) % 16 = CAST(? AS BIGINT)",
               {shard}));
  std::vector<LifeRow> lives;
  for (const Row& row : rows) {
    TRY(const SandboxId id, decode(row[1], SandboxId::parse));
    lives.push_back({{row[0].text()},
                     {id, static_cast<uint64_t>(row[2].integer())},
                     row[3].text(),
                     row[4].integer() != 0,
                     row[5].integer() != 0,
                     row[6].integer() != 0});
  }
  return lives;
}

Result<> put_life(Database& db, const LifeRow& life) {
  return db.defer(
      "INSERT INTO lives (tenant, sandbox_id, generation, node_id, is_doomed) VALUES (?, ?, ?, ?, ?) "
      "ON CONFLICT (sandbox_id, generation, node_id) DO UPDATE SET is_doomed = excluded.is_doomed",
      {life.tenant.name, life.sandbox.id.text(), life.sandbox.generation, life.node, life.is_doomed});
}

Result<> erase_life(Database& db, const LifeRow& life) {
  return db.defer("DELETE FROM lives WHERE sandbox_id = ? AND generation = ? AND node_id = ?",
                  {life.sandbox.id.text(), life.sandbox.generation, life.node});
}

Result<std::map<std::string, int64_t>> count_lives(Database& db) {
  TRY(const auto rows, db.query("SELECT node_id, COUNT(*) FROM lives WHERE is_doomed = 0 GROUP BY node_id"));
  std::map<std::string, int64_t> counts;
  for (const Row& row : rows) counts[row[0].text()] = row[1].integer();
  return counts;
}

Result<std::optional<TenantId>> find_tenant_of(Database& db, SandboxId sandbox) {
  return find_tenant(db, "SELECT tenant FROM sandboxes WHERE id = ?", sandbox.text());
}

Result<std::optional<TenantId>> find_tenant_of(Database& db, SessionId session) {
  return find_tenant(db, "SELECT tenant FROM sessions WHERE id = ?", session.text());
}

Result<std::map<TenantId, Amounts>> read_all_usage(Database& db) {
  TRY(const auto rows,
      db.query("SELECT tenant, CASE WHEN state IN ('creating', 'running', 'paused') THEN 1 ELSE 0 END, "
               "COUNT(*), CAST(SUM(disk_mib) AS BIGINT), CAST(SUM(vcpu) AS BIGINT), "
               "CAST(SUM(memory_mib) AS BIGINT) FROM sandboxes GROUP BY 1, 2"));
  std::map<TenantId, Amounts> usage;
  for (const Row& row : rows) {
    Amounts& used = usage[{row[0].text()}];
    used[Quota::kSandboxes] += row[2].integer();
    used[Quota::kDiskMib] += row[3].integer();
    if (row[1].integer() == 0) continue;
    used[Quota::kVcpu] = row[4].integer();
    used[Quota::kMemoryMib] = row[5].integer();
  }
  return usage;
}

}  // namespace airlock::store
