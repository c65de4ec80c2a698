#include <set>

#include "store/postgres/test_rig.h"

namespace airlock::store {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

std::set<std::string> lines_from(Database& db, std::string_view sql) {
  std::set<std::string> lines;
  for (const Row& row : must(db.query(sql))) lines.insert(row.at(0).text());
  return lines;
}

TEST_F(InPostgres, TheTablesAndIndexesAreThoseOfSqliteAndThoseOfACluster) {
  const TempDir dir;
  Database sqlite = must(Database::open(dir / "db"));
  must(migrate(sqlite, migrations()));

  EXPECT_EQ(
      lines_from(*db,
                 "SELECT concat_ws(' ', table_name, ordinal_position, column_name, "
                 "CASE concat(data_type, collation_name) WHEN 'textC' THEN 'TEXT' WHEN 'bytea' THEN 'BLOB' "
                 "WHEN 'bigint' THEN 'BIGINT' END, is_nullable, replace(column_default, '::text', '')) "
                 "FROM information_schema.columns WHERE table_schema = current_schema() "
                 "AND table_name NOT IN ('cluster', 'shards', 'nodes', 'lives')"),
      lines_from(sqlite,
                 "SELECT t.name || ' ' || (cid + 1) || ' ' || c.name || ' ' || c.type || "
                 "iif(\"notnull\" OR pk, ' NO', ' YES') || coalesce(' ' || dflt_value, '') "
                 "FROM sqlite_schema t, pragma_table_info(t.name) c WHERE t.type = 'table'"));

  auto indexes =
      lines_from(sqlite, "SELECT name FROM sqlite_schema WHERE type = 'index' AND sql IS NOT NULL");
  indexes.insert({"lives_by_node", "sessions_by_id"});
  EXPECT_EQ(
      lines_from(*db,
                 "SELECT indexname FROM pg_indexes WHERE schemaname = current_schema() AND indexname NOT IN "
                 "(SELECT conname FROM pg_constraint WHERE contype IN ('p', 'u'))"),
      indexes);
}

TEST_F(NeedsPostgres, ReplicasThatStartTogetherAllSucceed) {
  const TestSchema schema;
  std::vector<std::future<Result<>>> starts(4);
  for (auto& start : starts) {
    start =
        std::async(std::launch::async, [db = schema.connect()] mutable { return migrate(db, migrations()); });
  }
  for (auto& start : starts) must(start.get());
}

TEST_F(InPostgres, AReplicaOfTheReleaseBeforeGoesOnAndTakesShardsButCannotStart) {
  const auto running = take(1);
  must(loop.run(running->write(Survives::kCrash, adding("before"))));
  std::vector<const char*> steps{migrations().begin(), migrations().end()};
  steps.push_back("ALTER TABLE tenants ADD COLUMN novelty TEXT NOT NULL DEFAULT ''");
  must(migrate(*db, steps));
  must(loop.run(running->write(Survives::kCrash, adding("after"))));
  must(loop.run(take(2)->write(Survives::kCrash, adding("elsewhere"))));
  EXPECT_EQ(tenants(), 3);
  EXPECT_THAT(loop.run(Store::connect(schema->url(), {})), FailsWith(Code::kUnsupported, "upgrade Airlock"));
}

TEST_F(InPostgres, AJobThatOverlooksAnErrorDoesNotCommit) {
  const auto outcome = db->transact(Survives::kCrash, [](Database& inside) {
    EXPECT_TRUE(adding("a")(inside));
    EXPECT_FALSE(inside.query("SELECT 1 / 0"));
    return Result<>{};
  });
  EXPECT_THAT(outcome, FailsWith(Code::kInternal, "division by zero"));
  EXPECT_EQ(tenants(), 0);
}

TEST_F(InPostgres, AnErrorQuotesNoRow) {
  const auto inserted = db->execute("INSERT INTO tenants (tenant) VALUES (?)", {"hunter2"});
  EXPECT_THAT(inserted, FailsWith(Code::kInternal, "not-null"));
  EXPECT_THAT(inserted.error().message, Not(HasSubstr("hunter2")));
}

TEST_F(InPostgres, OnlyATransactionThatMustSurviveAPowerCutIsSyncedWhateverTheDefault) {
  Database lax = must(Database::connect(schema->url() + "%20-csynchronous_commit%3Doff"));
  const auto setting = [](Database& inside) {
    return Result<std::set<std::string>>{lines_from(inside, "SHOW synchronous_commit")};
  };
  EXPECT_THAT(must(lax.transact(Survives::kCrash, setting)), ::testing::ElementsAre("off"));
  EXPECT_THAT(must(lax.transact(Survives::kPowerCut, setting)), ::testing::ElementsAre("on"));
}

TEST_F(InPostgres, AReloadCannotTurnSyncingOff) {
  EXPECT_THAT(lines_from(*db, "SELECT source FROM pg_settings WHERE name = 'synchronous_commit'"),
              ::testing::ElementsAre("session"));
}

TEST_F(InPostgres, TimeLimitsThatASessionStartsWithAreLifted) {
  const std::set<std::string> limits =
      lines_from(*db,
                 "SELECT name FROM pg_settings WHERE name IN ('statement_timeout', 'idle_session_timeout', "
                 "'transaction_timeout')");
  ASSERT_GE(limits.size(), 2);
  for (const std::string& limit : limits) {
    Database limited = must(Database::connect(fmt::format("{}%20-c{}%3D1h", schema->url(), limit)));
    EXPECT_THAT(lines_from(limited, "SHOW " + limit), ::testing::ElementsAre("0")) << limit;
  }
}

TEST(DatabaseUrl, NoErrorShowsAnyOfItsPassword) {
  const TempDir dir;  // Where no server listens.
  const std::string nowhere = "/db?host=" + dir.path().string();
  EXPECT_THAT(Database::connect("postgres://u:hunter2@" + nowhere),
              FailsWith(Code::kUnavailable, "connect to the database"));
  for (const std::string start :
       {"postgres://u:hunter2%zz@", "postgres://u:a@hunter2@", "postgres://u:hunter2/a@",
        "mysql://u:hunter2@", "postgres://u:hunter2@[", "password=hunter2 "}) {
    const auto refused = Database::connect(start + nowhere);
    ASSERT_THAT(refused, FailsWith(Code::kInvalid, "URL must be like")) << start;
    EXPECT_THAT(refused.error().message, Not(HasSubstr("hunter2")));
  }
}

}  // namespace
}  // namespace airlock::store
