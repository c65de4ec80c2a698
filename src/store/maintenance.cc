#include "store/maintenance.h"

#include <fcntl.h>
#include <sqlite3.h>

#include <array>

#include "store/migrations.h"

namespace airlock::store {
namespace {

struct PolicyColumn {
  const char* table;
  const char* column;
  const char* owner;  // An expression that says whose it is.
};

constexpr std::array kPolicyColumns{
    PolicyColumn{"network_policies", "document", "'the network policy of ' || sandbox_id"},
    PolicyColumn{"network_ceilings", "document", "'the ceiling'"},
    PolicyColumn{"releases", "network_policy", "'the network policy of the release ' || digest"}};

Result<bool> has_table(Database& db, const char* name) {
  TRY(const auto rows, db.query("SELECT 1 FROM sqlite_schema WHERE type = 'table' AND name = ?", {name}));
  return !rows.empty();
}

// SQLite's backup works on two bare connections, which a Database does not give out.
using Handle = std::unique_ptr<sqlite3, decltype(&sqlite3_close_v2)>;

Failure failure_of(const Handle& connection) {
  return fail(Code::kInternal, "copy the database: {}", sqlite3_errmsg(connection.get()));
}

Result<> run(const Handle& connection, const char* sql) {
  if (sqlite3_exec(connection.get(), sql, nullptr, nullptr, nullptr) != SQLITE_OK)
    return failure_of(connection);
  return {};
}

Result<Handle> connect(const Path& path, const char* settings) {
  sqlite3* handle = nullptr;
  const int status = sqlite3_open_v2(path.c_str(), &handle, SQLITE_OPEN_READWRITE, nullptr);
  Handle connection{handle, &sqlite3_close_v2};
  if (status != SQLITE_OK) return failure_of(connection);
  TRY(run(connection, settings));
  return connection;
}

Result<> visit_secrets(Database& db, const SealedVisitor& visitor) {
  TRY(const bool exists, has_table(db, "secrets"));
  if (!exists) return {};
  TRY(const auto rows, db.query("SELECT tenant, name, id, version, sealed FROM secrets"));
  for (const Row& row : rows) {
    const auto id = Uuid::parse(row[2].text());
    if (!id) return fail(Code::kInternal, "database: cannot make sense of the secret {}", row[1].text());
    SealedSecret secret{
        .record = {.id = *id, .name = row[1].text(), .version = static_cast<uint64_t>(row[3].integer())},
        .sealed = row[4].text()};
    TRY(visitor.secret(TenantId{row[0].text()}, secret));
    if (secret.sealed == row[4].text()) continue;
    TRY(db.execute("UPDATE secrets SET sealed = ? WHERE id = ?", {Blob{secret.sealed}, row[2]}));
  }
  return {};
}

Result<> visit_policies(Database& db, const PolicyColumn& place, const SealedVisitor& visitor) {
  TRY(const bool exists, has_table(db, place.table));
  if (!exists) return {};
  const std::string select =
      fmt::format(R"(SELECT rowid, tenant, {0}, {1} FROM {2} WHERE instr({1}, '"sealed"'))", place.owner,
                  place.column, place.table);
  const std::string update = fmt::format("UPDATE {} SET {} = ? WHERE rowid = ?", place.table, place.column);
  TRY(const auto rows, db.query(select));
  for (const Row& row : rows) {
    std::string document = row[3].text();
    TRY(visitor.policy(TenantId{row[1].text()}, row[2].text(), document));
    if (document != row[3].text()) TRY(db.execute(update, {document, row[0]}));
  }
  return {};
}

}  // namespace

Result<size_t> schema_of(Database& db) {
  TRY(const auto latest, db.query("SELECT max(version) FROM migrations"));
  const auto version = static_cast<size_t>(latest[0][0].integer());
  if (version <= migrations().size()) return version;
  return fail(Code::kUnsupported,
              "a newer Airlock wrote the database (schema {}, and this program knows up to {}); use that one",
              version, migrations().size());
}

// Neither connection commits, so neither can meet the bug that sqlite.cc tells of.
Result<> copy_at_a_standstill(const Path& database, const Path& copy,
                              const std::function<Result<>()>& meanwhile) {
  constexpr const char* kPatient = "PRAGMA busy_timeout = 30000";
  TRY(open_file(copy, O_WRONLY | O_CREAT | O_EXCL));
  TRY(const Handle target, connect(copy, "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF"));
  TRY(const Handle reader, connect(database, kPatient));
  TRY(const Handle holder, connect(database, kPatient));

  TRY(run(holder, "BEGIN IMMEDIATE"));
  TRY(run(reader, "BEGIN; SELECT count(*) FROM sqlite_schema"));  // From here on it sees no later commit.
  TRY(meanwhile());
  TRY(run(holder, "ROLLBACK"));

  sqlite3_backup* const backup = sqlite3_backup_init(target.get(), "main", reader.get(), "main");
  if (backup == nullptr) return failure_of(target);
  const int status = sqlite3_backup_step(backup, -1);
  sqlite3_backup_finish(backup);
  if (status != SQLITE_DONE) return fail(Code::kInternal, "copy the database: {}", sqlite3_errstr(status));
  return {};
}

Result<> visit_sealed(Database& db, const SealedVisitor& visitor) {
  TRY(visit_secrets(db, visitor));
  for (const PolicyColumn& place : kPolicyColumns) TRY(visit_policies(db, place, visitor));
  return {};
}

Result<> forget_keyed_caches(Database& db) {
  TRY(const bool exists, has_table(db, "images"));
  return exists ? db.run_script("DELETE FROM images; DELETE FROM build_notes") : Result<>{};
}

// secure_delete clears a freed cell, but not the stale copies that splitting a page leaves in its unused
// part.
Result<> scrub(Database& db) {
  TRY(db.run_script("PRAGMA synchronous = FULL; VACUUM"));
  TRY(const auto outcome, db.query("PRAGMA wal_checkpoint(TRUNCATE)"));
  if (outcome[0][0].integer() != 0) return fail(Code::kUnavailable, "another program has the database open");
  return {};
}

}  // namespace airlock::store
