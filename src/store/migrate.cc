#include "store/migrations.h"
#include "store/postgres/schema.h"
#include "store/postgres/spelling.h"

namespace airlock::store {
namespace {

constexpr int64_t kLock = 0x6169726c6f636b00;  // "airlock"

Result<size_t> steps_taken(Database& db, size_t known) {
  TRY(const auto tables,
      db.query(
          db.is_postgres()
              ? "SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = 'migrations'"
              : "SELECT 1 FROM sqlite_schema WHERE name = 'migrations'"));
  if (tables.empty()) return 0;
  TRY(const auto latest, db.query("SELECT max(version) FROM migrations"));
  const auto version = static_cast<size_t>(latest[0][0].integer());
  if (version <= known) return version;
  return fail(Code::kUnsupported,
              "a newer Airlock wrote it (schema {}, and this program knows up to {}); upgrade Airlock",
              version, known);
}

// Requests queue up behind a step that waits for a table, so only the wait for the others is long.
Result<> wait_for_others(Database& db) {
  TRY(db.be_patient());
  TRY(db.defer("SELECT pg_advisory_xact_lock(?)", {kLock}));
  return db.defer("SET LOCAL lock_timeout = '3s'");
}

Result<> take_step(Database& db, const char* step, size_t number) {
  if (!db.is_postgres()) return db.run_script(step);
  const char* const addition = postgres::addition_to_step(number);
  return db.run_script(
      postgres::with_own_types(fmt::format("{};{}", step, addition == nullptr ? "" : addition)).c_str());
}

Result<> apply_missing(Database& db, std::span<const char* const> steps) {
  TRY(size_t version, steps_taken(db, steps.size()));
  if (version == steps.size()) return {};
  if (db.is_postgres()) {
    TRY(wait_for_others(db));
    TRY(version, steps_taken(db, steps.size()));
  }
  TRY(db.run_script("CREATE TABLE IF NOT EXISTS migrations (version BIGINT PRIMARY KEY)"));
  for (const char* const step : steps.subspan(version)) {
    TRY(take_step(db, step, ++version));
    TRY(db.defer("INSERT INTO migrations VALUES (?)", {version}));
  }
  return {};
}

}  // namespace

Result<> migrate(Database& database, std::span<const char* const> steps) {
  return database.transact(Survives::kPowerCut, [&](Database& db) { return apply_missing(db, steps); });
}

}  // namespace airlock::store
