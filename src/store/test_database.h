// The database of a test: PostgreSQL if AIRLOCK_TEST_DATABASE holds a URL (see scripts/postgres.sh), and
// otherwise SQLite.
#pragma once

#include "base/id.h"
#include "base/test_support.h"
#include "store/database.h"

namespace airlock::store {

inline std::string test_server_url() {
  const char* const url = std::getenv("AIRLOCK_TEST_DATABASE");
  return url == nullptr ? "" : url;
}

inline bool tests_use_postgres() { return !test_server_url().empty(); }

// An empty schema on that server, which goes with the object.
class TestSchema {
 public:
  TestSchema() { must(connect().run_script(("CREATE SCHEMA " + name_).c_str())); }
  TestSchema(const TestSchema&) = delete;
  TestSchema& operator=(const TestSchema&) = delete;
  ~TestSchema() { EXPECT_TRUE(connect().run_script(("DROP SCHEMA " + name_ + " CASCADE").c_str())); }

  std::string url() const {
    const std::string server = test_server_url();
    return fmt::format("{}{}options=-csearch_path%3D{}", server, server.contains('?') ? '&' : '?', name_);
  }

  Database connect(std::optional<Tenure> tenure = {}) const { return must(Database::connect(url(), tenure)); }

  std::string dump() const {
    Database db = connect();
    must(db.run_script("SET bytea_output = escape"));
    std::string text;
    for (const Row& table : must(db.query("SELECT tablename FROM pg_tables WHERE schemaname = ?", {name_}))) {
      for (const Row& row : must(db.query("SELECT xmin || ' ' || t::text FROM " + table[0].text() + " t")))
        text += row[0].text();
    }
    return text;
  }

 private:
  std::string name_ = "test_" + Uuid::random().hex();
};

// An empty database of the kind that the tests use.
struct TestDatabase {
  Database open() const { return schema ? schema->connect() : must(Database::open(dir / "db")); }

  TempDir dir;
  std::unique_ptr<TestSchema> schema = tests_use_postgres() ? std::make_unique<TestSchema>() : nullptr;
};

// Until it is destroyed, or runs COMMIT, no other connection can write to a tenant, a key or a sandbox.
inline Database holding_up_writes(Database db) {
  must(db.run_script(db.is_postgres() ? "BEGIN; LOCK tenants, api_keys, sandboxes IN EXCLUSIVE MODE"
                                      : "BEGIN IMMEDIATE"));
  return db;
}

// Until stop_refusing(), each `action` (INSERT or UPDATE) on `table` fails.
inline void refuse(Database db, std::string_view action, std::string_view table) {
  const std::string trigger = fmt::format("CREATE TRIGGER refusal BEFORE {} ON {} ", action, table);
  const std::string script =
      db.is_postgres()
          ? "CREATE FUNCTION refusal() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''no''; END';" +
                trigger + "EXECUTE FUNCTION refusal()"
          : trigger + "BEGIN SELECT RAISE(ABORT, 'no'); END";
  must(db.run_script(script.c_str()));
}

inline void stop_refusing(Database db) {
  must(db.run_script(db.is_postgres() ? "DROP FUNCTION refusal CASCADE" : "DROP TRIGGER refusal"));
}

}  // namespace airlock::store
