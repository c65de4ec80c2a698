#include "store/migrations.h"
#include "store/store.h"
#include "store/tenants.h"
#include "store/test_database.h"

namespace airlock::store {
namespace {

struct InSqlite : ::testing::Test {
  InSqlite() { must(migrate(db, migrations())); }
  int64_t number(std::string_view sql) { return must(db.query(sql)).at(0).at(0).integer(); }

  TempDir dir;
  Database db = must(Database::open(dir / "db"));
};

TEST_F(InSqlite, TheFilesAreForTheirOwnerAlone) {
  using std::filesystem::perms;
  for (const char* name : {"db", "db-wal", "db-shm"}) {
    EXPECT_EQ(std::filesystem::status(dir / name).permissions(), perms::owner_read | perms::owner_write)
        << name;
  }
}

TEST_F(InSqlite, OnlyATransactionThatMustSurviveAPowerCutIsSynced) {
  const auto level = [&](Database&) -> Result<int64_t> { return number("SELECT * FROM pragma_synchronous"); };
  EXPECT_EQ(must(db.transact(Survives::kCrash, level)), 1);     // NORMAL
  EXPECT_EQ(must(db.transact(Survives::kPowerCut, level)), 2);  // FULL
  EXPECT_EQ(must(db.transact(Survives::kCrash, level)), 1);
}

TEST_F(InSqlite, AFullDatabaseRefusesAChangeAndGoesOnWorking) {
  must(db.run_script("PRAGMA max_page_count = 1"));  // Which means: no more than now.
  const auto outcome = db.transact(
      Survives::kCrash, [](Database& inside) { return ensure_tenant(inside, {std::string(kMiB, 'a')}, {}); });
  EXPECT_THAT(outcome, FailsWith(Code::kUnavailable, "full"));
  must(db.transact(Survives::kCrash, [](Database& inside) { return ensure_tenant(inside, {"small"}, {}); }));
}

TEST_F(InSqlite, AFileThatIsNoDatabaseIsRefusedAndKept) {
  const std::string content(4096, 'x');
  must(replace_file(dir / "other", content, 0600));
  EXPECT_THAT(Loop{}.run(Store::open(dir / "other")), FailsWith(Code::kInternal, "not a database"));
  EXPECT_EQ(must(read_file(dir / "other")), content);
}

TEST_F(InSqlite, EveryTableOfDataHasATenant) {
  EXPECT_EQ(number("SELECT count(*) FROM sqlite_master t WHERE type = 'table' AND name <> 'migrations' AND "
                   "NOT EXISTS (SELECT 1 FROM pragma_table_info(t.name) c WHERE c.name = 'tenant')"),
            0);
}

}  // namespace
}  // namespace airlock::store
