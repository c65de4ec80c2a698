#include "store/needs.h"

namespace airlock::store {
namespace {

Result<bool> has_column(Database& db, const char* table, const char* column) {
  TRY(const auto rows, db.query("SELECT 1 FROM pragma_table_info(?) WHERE name = ?", {table, column}));
  return !rows.empty();
}

}  // namespace

Result<std::map<std::string, int64_t>> needed_lives(Database& db) {
  TRY(const bool knows_snapshots, has_column(db, "sandboxes", "in_snapshot"));
  const std::string sql = fmt::format(
      "SELECT id, generation FROM sandboxes WHERE state = 'stopped' {} AND id NOT IN "
      "(SELECT sandbox_id FROM operations WHERE completed_at IS NULL)",
      knows_snapshots ? "AND in_snapshot = 0" : "");
  TRY(const auto rows, db.query(sql));
  std::map<std::string, int64_t> lives;
  for (const Row& row : rows) lives.emplace(row[0].text(), row[1].integer());
  return lives;
}

Result<std::map<std::string, StoredSnapshot>> needed_snapshots(Database& db) {
  std::map<std::string, StoredSnapshot> snapshots;
  TRY(const bool knows_snapshots, has_column(db, "snapshots", "content_id"));
  if (!knows_snapshots) return snapshots;
  TRY(const auto rows, db.query("SELECT id, tenant, content_id FROM snapshots WHERE state = 'ready'"));
  for (const Row& row : rows) {
    // One that makes no sense names no file, and must not keep a backup from being made.
    if (const auto content = SnapshotId::parse(row[2].text()))
      snapshots.emplace(row[0].text(), StoredSnapshot{TenantId{row[1].text()}, *content});
  }
  return snapshots;
}

}  // namespace airlock::store
