// A real PostgreSQL, with a roster on it. Without one the tests are skipped: see scripts/postgres.sh.
#pragma once

#include "cluster/roster.h"
#include "link/test_rig.h"
#include "store/store.h"
#include "store/test_database.h"

namespace airlock::cluster {

// Lets a test wait until the roster has done a second's work, and sleeps again.
struct CountingClock final : Clock {
  Time now() const override { return inner.now(); }
  Task<> sleep(Duration duration) override {
    ++sleeps;
    return inner.sleep(duration);
  }

  ManualClock inner;
  int sleeps = 0;
};

struct RosterTest : testing::Test {
  void SetUp() override {
    if (!store::tests_use_postgres()) GTEST_SKIP() << "AIRLOCK_TEST_DATABASE is not set";
    schema.emplace();
    members_store = must(loop.run(store::Store::connect(schema->url(), std::nullopt)));
    roster.emplace(*members_store, clock, 90s);
  }

  link::Verdict renew(const link::Renewal& renewal) { return must(loop.run(roster->renew(renewal))); }

  link::Renewal join(const std::string& id, const std::string& address = "127.0.0.1:1",
                     std::string kind = "") {
    link::Renewal renewal{
        .id = id,
        .name = id,
        .address = address,
        .report = {.abilities = {{.compatibility = std::move(kind), .room = {65'536, 1'000'000}}}}};
    link::Renewal rejoining = renewal;
    rejoining.forfeited_in = renew(renewal).lost_in;
    EXPECT_FALSE(renew(rejoining).lost_in);
    must(loop.run(roster->refresh()));
    return renewal;
  }

  void give_up(const std::string& id) {
    store::Database db = schema->connect();
    EXPECT_TRUE(must(store::give_up_node(db, roster->find(id)->row)));
    must(loop.run(roster->refresh()));
  }

  Loop loop;
  CountingClock clock;
  std::optional<store::TestSchema> schema;
  std::unique_ptr<store::Store> members_store;
  std::optional<Roster> roster;
};

}  // namespace airlock::cluster
