#include "cluster/test_rig.h"

namespace airlock::cluster {
namespace {

struct LeaseTest : RosterTest {
  void SetUp() override {
    RosterTest::SetUp();
    if (IsSkipped()) return;
    renewal = join("a");
    tasks.spawn(roster->run());
  }
  void TearDown() override { loop.run(tasks.cancel_and_join()); }

  void pass(int seconds) {
    loop.settle();
    for (int second = 0; second < seconds; ++second) {
      const int before = clock.sleeps;
      clock.inner.advance(1s);
      link::eventually(loop, [&] { return clock.sleeps > before; });
    }
  }

  NodeHealth health() const { return roster->find("a")->health; }

  link::Renewal renewal;
  TaskGroup tasks{loop.executor()};
};

TEST_F(LeaseTest, ANodeIsGivenUpAfterAWholeLeaseOfSilenceAndNotBefore) {
  pass(9);
  EXPECT_EQ(health(), NodeHealth::kReady);
  pass(80);
  EXPECT_EQ(health(), NodeHealth::kSilent);
  pass(1);
  EXPECT_EQ(health(), NodeHealth::kLost);
}

TEST_F(LeaseTest, ARenewalBeginsTheCountAgain) {
  pass(89);
  EXPECT_FALSE(renew(renewal).lost_in);
  pass(90);
  EXPECT_EQ(health(), NodeHealth::kSilent);
}

TEST_F(LeaseTest, SoDoesAnOutageOfTheDatabase) {
  pass(89);
  must(schema->connect().run_script("ALTER TABLE nodes RENAME TO away"));
  pass(5);
  must(schema->connect().run_script("ALTER TABLE away RENAME TO nodes"));
  pass(89);
  EXPECT_EQ(health(), NodeHealth::kSilent);
  pass(2);
  EXPECT_EQ(health(), NodeHealth::kLost);
}

TEST_F(LeaseTest, AndSoDoesADatabaseThatTakesNoWrites) {
  must(schema->connect().run_script("ALTER TABLE cluster ADD CONSTRAINT is_full CHECK (false) NOT VALID"));
  pass(100);
  EXPECT_NE(health(), NodeHealth::kLost);
}

TEST_F(LeaseTest, ALongerLeaseThatAnotherReplicaGaveIsKeptTo) {
  renewal.report.lease = 120s;
  renew(renewal);
  pass(120);
  EXPECT_EQ(health(), NodeHealth::kSilent);
  pass(1);
  EXPECT_EQ(health(), NodeHealth::kLost);
}

TEST_F(LeaseTest, ANodeThatRenewsAtTheLastMomentIsNotGivenUp) {
  const store::NodeRow seen = roster->find("a")->row;
  renew(renewal);
  store::Database db = schema->connect();
  EXPECT_FALSE(must(store::give_up_node(db, seen)));
}

TEST_F(LeaseTest, ALostNodeGetsNoLeaseUntilItHasForfeitedInThatTerm) {
  give_up("a");
  const auto first_term = renew(renewal).lost_in;
  ASSERT_TRUE(first_term);
  renewal.forfeited_in = first_term;
  EXPECT_FALSE(renew(renewal).lost_in);
  must(loop.run(roster->refresh()));
  give_up("a");
  EXPECT_TRUE(renew(renewal).lost_in) << "a message that was held up brought it back";
}

TEST_F(LeaseTest, OnlyALostNodeCanBeForgottenAndItMustThenForfeitToo) {
  EXPECT_THAT(loop.run(roster->forget("a")), FailsWith(Code::kConflict, "not lost"));
  give_up("a");
  must(loop.run(roster->forget("a")));
  EXPECT_THAT(loop.run(roster->forget("a")), FailsWith(Code::kNotFound, "no such node"));
  EXPECT_TRUE(renew(renewal).lost_in);
}

}  // namespace
}  // namespace airlock::cluster
