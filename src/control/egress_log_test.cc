#include "control/network.h"
#include "control/test_network_rig.h"

namespace airlock::control {
namespace {

using egress::Decision;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::Pair;
using enum OperationKind;

struct EgressLog : NetworkRig {
  void SetUp() override {
    NetworkRig::SetUp();
    id = create_with(first);
  }

  void decide(std::string host) {
    node.decide(id, {.kind = Decision::Kind::kTls, .host = std::move(host), .port = 443});
  }

  // The pump has just written, so it will not take what is decided next until the clock moves.
  void rest_the_pump() {
    decide("earlier.example");
    settle();
  }

  Page<LoggedDecision> read(uint64_t after = 0, uint64_t limit = 0) {
    return must(run(networks().read_log(ours, id, after, limit)));
  }

  std::vector<std::pair<uint64_t, std::string>> hosts_after(uint64_t after) {
    std::vector<std::pair<uint64_t, std::string>> hosts;
    for (const LoggedDecision& line : read(after).items) hosts.emplace_back(line.seq, line.decision.host);
    return hosts;
  }

  SandboxId id;
};

TEST_F(EgressLog, AQuietSandboxCostsNoCall) {
  node.calls.clear();
  advance(1h);
  EXPECT_THAT(node.calls, IsEmpty());
}

TEST_F(EgressLog, AGuestGetsOneWriteInEachIntervalEvenWhileItIsFollowed) {
  rest_the_pump();
  decide("a.example");
  decide("b.example");
  const auto followed = begin(networks().follow_log(ours, id, 1));
  advance(kLogInterval - 1ms);
  EXPECT_EQ(rows_in("egress_log"), 1);
  EXPECT_FALSE(*followed);
  advance(1ms);
  EXPECT_EQ(must(followed->value()).size(), 2U);
}

TEST_F(EgressLog, AReadIsFreshAndComesInPages) {
  rest_the_pump();
  decide("a.example");
  decide("b.example");
  EXPECT_THAT(hosts_after(1), ElementsAre(Pair(2, "a.example"), Pair(3, "b.example")));
  EXPECT_EQ(read(0, 2).next_cursor, "2");
  EXPECT_FALSE(read(0, 3).next_cursor);
  EXPECT_THAT(hosts_after(UINT64_MAX), IsEmpty());
}

TEST_F(EgressLog, AReaderThatLeavesLosesNoLine) {
  rest_the_pump();
  decide("a.example");
  node.take_gate.shut();
  abandon(networks().read_log(ours, id, 0, 0));
  node.take_gate.open();
  EXPECT_THAT(hosts_after(1), ElementsAre(Pair(2, "a.example")));
}

TEST_F(EgressLog, WhatAVmDecidedLastIsTakenBeforeItIsEnded) {
  for (const OperationKind kind : {kSuspend, kStop, kKill, kRollback}) {
    SCOPED_TRACE(name_of(kind));
    id = create_with(first);
    submit(id, {.kind = kCheckpoint, .label = "then"});
    rest_the_pump();
    decide("last.example");
    submit(id, {.kind = kind, .snapshot_name = "then"});
    const SandboxState state = get(id).state;
    EXPECT_THAT(hosts_after(1), ElementsAre(Pair(2, "last.example")));
    EXPECT_EQ(get(id).state, state);
  }
}

TEST_F(EgressLog, WhatAVmLeavesWhenItEndsByItselfIsTaken) {
  rest_the_pump();
  node.last_decisions[node.newest(id)] = {gap_in_log(clock.now(), "it ended")};
  node.end_vm(id, {.message = "the guest shut down"});
  settle();
  EXPECT_EQ(rows_in("egress_log"), 2);
  EXPECT_EQ(read().items.back().decision, gap_in_log(clock.now(), "it ended"));
}

TEST_F(EgressLog, AVmThatEndsWhileNoServerRunsLeavesAGapIfItHadAPolicy) {
  const SandboxId without_policy = create().sandbox;
  create_with(first, SandboxState::kStopped);
  crash();
  for (const SandboxId each : {id, without_policy}) node.end_vm(each, {.message = "the guest shut down"});
  start();
  EXPECT_EQ(read().items.at(0).decision.rule, "server: lines may be missing");
  crash_and_start();
  EXPECT_EQ(rows_in("egress_log"), 1);
}

TEST_F(EgressLog, AGatewayThatDoesNotAnswerHoldsUpAStopOnlySoLong) {
  node.take_gate.shut();
  const Operation stop = submit(id, kStop);
  advance(kLongestCatchUp - 1ms);
  EXPECT_FALSE(settled(stop).finished());
  advance(1ms);
  EXPECT_EQ(settled(stop).state, OperationState::kSucceeded);
}

TEST_F(EgressLog, NumbersGoOnRisingThroughACrashAndAnExit) {
  rest_the_pump();
  decide("a.example");
  crash_and_start();
  EXPECT_EQ(rows_in("egress_log"), 2);
  decide("b.example");
  restart();
  perform(id, kWake);
  decide("c.example");
  settle();
  EXPECT_EQ(rows_in("egress_log"), 4);
  EXPECT_THAT(hosts_after(1), ElementsAre(Pair(2, "a.example"), Pair(3, "b.example"), Pair(4, "c.example")));
}

TEST_F(EgressLog, LinesThatTheStoreWouldNotTakeAreCounted) {
  store::refuse(database(), "INSERT", "egress_log");
  for (const char* host : {"a.example", "b.example"}) {
    decide(host);
    EXPECT_THAT(hosts_after(0), IsEmpty());
  }
  store::stop_refusing(database());
  decide("c.example");
  const auto lines = read().items;
  ASSERT_EQ(lines.size(), 2U);
  EXPECT_EQ(lines[0].decision.kind, Decision::Kind::kDropped);
  EXPECT_EQ(lines[0].decision.count, 2U);
}

TEST_F(EgressLog, ItGoesWithItsSandboxAndItsFollowerIsTold) {
  rest_the_pump();
  const auto followed = begin(networks().follow_log(ours, id, 1));
  remove(id);
  EXPECT_THAT(followed->value(), FailsWith(Code::kNotFound, "no sandbox"));
  EXPECT_EQ(rows_in("egress_log") + rows_in("network_policies"), 0);
}

TEST_F(EgressLog, NeitherAChildNorAnotherTenantHasIt) {
  rest_the_pump();
  EXPECT_THAT(run(networks().read_log(theirs, id, 0, 0)), FailsWith(Code::kNotFound, "no sandbox"));
  EXPECT_THAT(run(networks().follow_log(theirs, id, 0)), FailsWith(Code::kNotFound, "no sandbox"));
  EXPECT_THAT(run(networks().suggest_policy(theirs, id)), FailsWith(Code::kNotFound, "no sandbox"));
  id = fork(id).children.at(0).sandbox;
  EXPECT_THAT(hosts_after(0), IsEmpty());
}

TEST_F(EgressLog, ASuggestionCoversItUpToTheMoment) {
  rest_the_pump();
  decide("latest.test");
  const std::string json = egress::to_json(must(run(networks().suggest_policy(ours, id))));
  EXPECT_TRUE(json.contains("earlier.example") && json.contains("latest.test")) << json;
}

}  // namespace
}  // namespace airlock::control
