#include "store/housekeeping.h"

#include "store/columns.h"
#include "store/idempotency.h"

namespace airlock::store {
namespace {

// Small enough that a request which waits behind a batch does not notice.
constexpr int64_t kBatchRows = 200;

constexpr Duration kEndedKeyLifetime = 30 * 24h;
constexpr Duration kEventLifetime = 7 * 24h;

struct Chore {
  std::string_view table;
  std::string_view key;
  std::string_view is_due;                // Takes a time.
  std::optional<Duration> kept_for = 0s;  // Or else as long as the audit log is.
};

// A key replays its operation, which therefore stays at least as long.
constexpr Chore kChores[] = {
    {"attach_tokens", "hash", "expires_at <= ?"},
    {"idempotency_keys", "tenant, scope, request_key", "expires_at <= ?"},
    {"operations", "tenant, id", "completed_at <= ?", kReplayLifetime},
    {"api_keys", "hash", "revoked_at <= ?", kEndedKeyLifetime},
    {"api_keys", "hash", "expires_at <= ?", kEndedKeyLifetime},
    {"events", "tenant, seq", "recorded_at <= ?", kEventLifetime},
    {"audit_log", "tenant, seq", "recorded_at <= ?", std::nullopt},
    {"sessions", "tenant, id",
     "expires_at <= ? AND NOT (state = 'open' AND EXISTS (SELECT 1 FROM sandboxes s "
     "WHERE s.tenant = due.tenant AND s.id = due.sandbox_id "
     "AND s.state IN ('running', 'paused', 'suspended')))"},
};

// Conditions on a row of `snapshots`.
constexpr std::string_view kUnneeded =
    "NOT EXISTS (SELECT 1 FROM operations o "
    "WHERE o.tenant = snapshots.tenant AND o.snapshot_id = snapshots.id AND o.completed_at IS NULL)";
constexpr std::string_view kLastsWhileHeld =
    "state = 'ready' AND is_held = 0 AND kind IN ('suspend', 'fork')";
constexpr std::string_view kHasAHolder =
    "EXISTS (SELECT 1 FROM sandboxes s WHERE s.tenant = snapshots.tenant AND s.snapshot_id = snapshots.id)";

}  // namespace

Result<std::vector<StoredSnapshot>> all_snapshot_contents(Database& db) {
  TRY(const auto rows, db.query(fmt::format("SELECT tenant, content_id FROM snapshots WHERE {0} UNION ALL "
                                            "SELECT tenant, id FROM layers WHERE {0}",
                                            is_of_shards_tenants(db))));
  std::vector<StoredSnapshot> contents;
  for (const Row& row : rows) {
    TRY(const SnapshotId id, decode(row[1], SnapshotId::parse));
    contents.push_back({{row[0].text()}, id});
  }
  return contents;
}

// One that is seen to have a holder is not looked at again until a sandbox lets go of it. So this costs no
// more however many sandboxes are suspended.
Result<std::vector<DeadSnapshot>> find_dead_snapshots(Database& db) {
  const std::string ours = is_in_shard(db);
  TRY(db.defer(fmt::format("UPDATE snapshots SET is_held = 1 WHERE {} AND {} AND {}", kLastsWhileHeld, ours,
                           kHasAHolder)));
  for (const std::string_view had_its_time : {std::string_view{"state = 'creating'"}, kLastsWhileHeld}) {
    TRY(db.defer(fmt::format("UPDATE snapshots SET state = 'deleted' WHERE {} AND {} AND {}", had_its_time,
                             ours, kUnneeded)));
  }
  TRY(const auto rows,
      db.query(fmt::format("SELECT tenant, id FROM snapshots WHERE state = 'deleted' AND {} AND {}", ours,
                           kUnneeded)));
  std::vector<DeadSnapshot> dead;
  for (const Row& row : rows) {
    TRY(const SnapshotId id, decode(row[1], SnapshotId::parse));
    dead.push_back({{row[0].text()}, id});
  }
  return dead;
}

Result<> fail_builds(Database& db, BuildState state, Time opened_by, const std::string& reason, Time now) {
  return db.defer(
      "UPDATE builds SET state = 'failed', failure_message = ?, ended_at = ? "
      "WHERE ended_at IS NULL AND state = ? AND created_at <= ? AND " +
          is_in_shard(db),
      {reason, now, name_of(state), opened_by});
}

// It waits for no row, since another shard may be trimming an audit log in another order.
Result<bool> sweep(Database& db, Time now, Duration audit_lifetime) {
  int64_t total = 0;
  for (const Chore& chore : kChores) {
    const std::string sql = fmt::format(
        "DELETE FROM {0} WHERE ({1}) IN (SELECT {1} FROM {0} due WHERE {2} AND {3} LIMIT ?{4})", chore.table,
        chore.key, chore.is_due, is_in_shard(db), db.is_postgres() ? " FOR UPDATE SKIP LOCKED" : "");
    TRY(const int64_t erased, db.execute(sql, {now - chore.kept_for.value_or(audit_lifetime), kBatchRows}));
    total += erased;
  }
  return total > 0;
}

}  // namespace airlock::store
