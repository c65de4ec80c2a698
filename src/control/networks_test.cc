// Policies and ceilings: that each VM is under the current ones, whatever they race with.
#include "control/test_network_rig.h"

namespace airlock::control {
namespace {

using egress::Grant;
using ::testing::IsEmpty;
using enum OperationKind;
using enum SandboxState;

using Policies = NetworkRig;

TEST_F(Policies, ASandboxWithoutOneHasNoNetworkAndCostsNothing) {
  must(run(networks().set_ceiling(ours, allowing("all"))));
  const SandboxId id = create().sandbox;
  must(run(networks().set_ceiling(ours, first)));
  EXPECT_EQ(node.grant(id), Grant{});
  EXPECT_THAT(node.calls, ::testing::ElementsAre("create"));
  EXPECT_THAT(run(networks().get_policy(ours, id)), FailsWith(Code::kNotFound, "no network policy"));
}

TEST_F(Policies, OneIsInTheLaunchAndCanBeReplacedAndTakenAway) {
  const SandboxId id = create_with(first);
  EXPECT_EQ(node.launches.back().grant, grant_of(first));
  must(run(setting(id, second)));
  EXPECT_EQ(node.grant(id), grant_of(second));
  must(run(sandboxes().update(ours, id, {.metadata = Metadata{}}, {})));
  EXPECT_EQ(policy_of(id), second);
  must(run(setting(id, std::nullopt)));
  EXPECT_EQ(node.grant(id), Grant{});
  EXPECT_EQ(rows_in("network_policies"), 0);
}

TEST_F(Policies, ABadOneLeavesTheOldOneAndTheRestOfItsChangeUndone) {
  const SandboxId id = create_with(first);
  egress::Document too_long;
  too_long.allow.assign(egress::kMostRules + 1, first.allow[0]);
  for (const egress::Document& bad : {too_long, sending("MISSING@first.example")}) {
    const SandboxChange change{.metadata = Metadata{{"changed", true}}, .network_policy = {{bad}}};
    EXPECT_THAT(run(sandboxes().update(ours, id, change, {})), FailsWith(Code::kInvalid, "network_policy."));
  }
  restart();
  perform(id, kWake);
  EXPECT_EQ(node.grant(id), grant_of(first));
  EXPECT_THAT(get(id).metadata, IsEmpty());
}

TEST_F(Policies, AChangeWakesNothingAndHoldsInTheNextVm) {
  for (const SandboxState state : {kPaused, kSuspended, kStopped, kFailed}) {
    SCOPED_TRACE(name_of(state));
    const SandboxId id = create_with(first, state);
    must(run(setting(id, second)));
    EXPECT_EQ(get(id).state, state);
    perform(id, is_asleep(state) ? kWake : kStart);
    EXPECT_EQ(node.grant(id), grant_of(second));
  }
}

TEST_F(Policies, ASnapshotBringsNoPolicyBack) {
  const SandboxId id = create_with(first);
  const Operation checkpoint = submit(id, {.kind = kCheckpoint, .label = "then"});
  must(run(setting(id, second)));
  roll_back(id, "then");
  EXPECT_EQ(node.launches.back().grant, grant_of(second));
  EXPECT_EQ(node.grant(create({.snapshot = checkpoint.snapshot}).sandbox), Grant{});
}

TEST_F(Policies, AChildHasItsParentsFromWhenItIsRecordedUnlessTheForkGivesOne) {
  const SandboxId id = create_with(first);
  node.capture_gate.shut();
  const Operation forking = fork(id);
  must(run(setting(id, second)));
  node.capture_gate.open();
  const SandboxId heir = settled(forking).children.at(0).sandbox;
  const SandboxId other = fork(id, {.network_policy = third}).children.at(0).sandbox;
  must(run(setting(id, std::nullopt)));
  for (int restarts = 0; restarts < 2; ++restarts) {
    EXPECT_EQ(node.grant(heir), grant_of(second));
    EXPECT_EQ(node.grant(other), grant_of(third));
    crash_and_start();
  }
}

TEST_F(Policies, AChangeWaitsForAVmThatIsBeingMade) {
  const SandboxId id = create_with(first, kSuspended);
  node.create_gate.shut();
  submit(id, kWake);
  const SandboxId newborn = create({.network_policy = first}).sandbox;
  const auto of_waking = begin(setting(id, second));
  const auto of_newborn = begin(setting(newborn, second));
  EXPECT_FALSE(*of_waking || *of_newborn);
  node.create_gate.open();
  settle();
  EXPECT_TRUE(of_waking->value() && of_newborn->value());
  EXPECT_EQ(node.grant(id), grant_of(second));
  EXPECT_EQ(node.grant(newborn), grant_of(second));
}

TEST_F(Policies, AChangeDuringARollbackReachesBothVms) {
  const SandboxId id = create_with(first);
  submit(id, {.kind = kCheckpoint, .label = "then"});
  node.destroy_gate.shut();
  roll_back(id, "then");
  must(run(setting(id, second)));
  ASSERT_EQ(node.held.gateways.size(), 2U);
  for (const auto& [life, gateway] : node.held.gateways) EXPECT_EQ(gateway.grant, grant_of(second));
}

TEST_F(Policies, EachChangeReachesTheVmThatRunsWhileARollbackMakesTheNext) {
  for (const bool create_fails : {false, true}) {
    node.errors.clear();
    const SandboxId id = create_with(first);
    submit(id, {.kind = kCheckpoint, .label = "then"});
    node.create_gate.shut();
    roll_back(id, "then");
    const auto earlier = begin(setting(id, second));
    EXPECT_EQ(node.grant(id), grant_of(second));
    const auto later = begin(setting(id, std::nullopt));
    EXPECT_EQ(node.grant(id), Grant{});
    const auto ceiling = begin(networks().set_ceiling(ours, std::nullopt));
    EXPECT_FALSE(*earlier || *later || *ceiling);

    if (create_fails) node.errors["create"] = {.message = "broke"};
    node.create_gate.open();
    settle();
    EXPECT_TRUE(earlier->value() && later->value() && ceiling->value());
    EXPECT_EQ(node.newest(id).generation, create_fails ? 1U : 2U);
    EXPECT_EQ(node.grant(id), Grant{});
  }
}

TEST_F(Policies, ChangesThatRaceEndWithTheLastAndNoneIsAnsweredEarly) {
  const SandboxId id = create_with(first);
  node.grant_gate.shut();
  const auto earlier = begin(setting(id, second));
  const auto ceiling = begin(networks().set_ceiling(ours, first));
  const auto later = begin(setting(id, third));
  EXPECT_FALSE(*earlier || *ceiling || *later);
  node.grant_gate.open();
  settle();
  EXPECT_TRUE(earlier->value() && ceiling->value() && later->value());
  EXPECT_EQ(node.grant(id), (Grant{.policy = egress::compile(third), .ceiling = egress::compile(first)}));
}

TEST_F(Policies, AChangeComesIntoForceThoughItsCallerLeaves) {
  const SandboxId id = create_with(first);
  node.grant_gate.shut();
  abandon(setting(id, second));
  abandon(networks().set_ceiling(ours, third));
  node.grant_gate.open();
  settle();
  EXPECT_EQ(node.grant(id), (Grant{.policy = egress::compile(second), .ceiling = egress::compile(third)}));
}

TEST_F(Policies, AReplayIsNotAnsweredBeforeTheChangeIsInForceAndUndoesNoLaterOne) {
  const SandboxId id = create_with(first);
  node.grant_gate.shut();
  abandon(setting(id, second, key("k")));
  const auto replay = begin(setting(id, second, key("k")));
  EXPECT_FALSE(*replay);
  node.grant_gate.open();
  settle();
  EXPECT_EQ(node.grant(id), grant_of(second));
  must(run(setting(id, third)));
  EXPECT_EQ(must(run(setting(id, second, key("k")))), must(replay->value()));
  EXPECT_EQ(node.grant(id), grant_of(third));
}

TEST_F(Policies, AChangeThatAVmWillNotTakeStandsAndSaysSoAndItsReplayTriesAgain) {
  const SandboxId id = create_with(first);
  node.errors["set_grant"] = {.message = "the gateway is gone"};
  EXPECT_THAT(run(setting(id, second, key("k"))), FailsWith(Code::kUnavailable, "the gateway is gone"));
  EXPECT_THAT(run(setting(id, second, key("k"))), FailsWith(Code::kUnavailable, "no network"));
  EXPECT_EQ(policy_of(id), second);
  node.errors.clear();
  must(run(setting(id, second, key("k"))));
  EXPECT_EQ(node.grant(id), grant_of(second));
}

TEST_F(Policies, AChangeDoesNotClaimThatThereIsNoNetworkUnlessThatIsKnown) {
  const SandboxId id = create_with(first);
  node.errors["set_grant"] = {.code = Code::kTimeout, .message = "nobody answers"};
  EXPECT_THAT(run(setting(id, second)), FailsWith(Code::kUnavailable, "may keep its old network"));
}

TEST_F(Policies, AChangeThatACrashCutShortIsTheFirstThingThatTheNextServerDoes) {
  const SandboxId id = create_with(first);
  node.grant_gate.shut();
  begin(setting(id, second));
  crash();
  ASSERT_EQ(node.grant(id), grant_of(first));
  node.calls.clear();
  start();
  EXPECT_EQ(node.calls.at(0), "set_grant");
  EXPECT_EQ(node.grant(id), grant_of(second));
}

TEST_F(Policies, AVmThatTheDatabaseDoesNotKnowLosesItsNetwork) {
  const SandboxId id = create_with(first);
  crash();
  use_empty_database();
  start();
  EXPECT_EQ(node.grant(id), Grant{});
}

TEST_F(Policies, AnotherTenantCanNeitherSeeNorChangeOne) {
  const SandboxId id = create_with(first);
  EXPECT_THAT(run(networks().get_policy(theirs, id)), FailsWith(Code::kNotFound, "no sandbox"));
  EXPECT_THAT(run(sandboxes().update(theirs, id, {.network_policy = {{second}}}, {})),
              FailsWith(Code::kNotFound, "no sandbox"));
  EXPECT_EQ(node.grant(id), grant_of(first));
}

using Ceilings = NetworkRig;

TEST_F(Ceilings, OneReachesAllOfItsTenantsSandboxesAndNoOthersAndLasts) {
  const std::vector ids{create_with(first), create_with(first, kPaused), create_with(first, kSuspended)};
  must(run(networks().set_ceiling(theirs, third)));
  EXPECT_EQ(node.grant(ids[0]), grant_of(first));
  EXPECT_THAT(run(networks().get_ceiling(ours)), FailsWith(Code::kNotFound, "ceiling"));

  must(run(networks().set_ceiling(ours, second)));
  EXPECT_EQ(node.grant(ids[1]).ceiling, egress::compile(second));
  crash_and_start();
  perform(ids[2], kWake);
  EXPECT_EQ(must(run(networks().get_ceiling(ours))), second);
  for (const SandboxId id : ids) EXPECT_EQ(node.grant(id).ceiling, egress::compile(second));

  must(run(networks().set_ceiling(ours, std::nullopt)));
  for (const SandboxId id : ids) EXPECT_EQ(node.grant(id), grant_of(first));
  EXPECT_EQ(rows_in("network_ceilings"), 1);
}

TEST_F(Ceilings, OneWaitsForAForksChildren) {
  const SandboxId id = create_with(first);
  node.create_gate.shut();
  fork(id, {.count = 2});
  const auto ceiling = begin(networks().set_ceiling(ours, second));
  EXPECT_FALSE(*ceiling);
  node.create_gate.open();
  settle();
  EXPECT_TRUE(ceiling->value());
  ASSERT_EQ(node.held.gateways.size(), 3U);
  for (const auto& [life, gateway] : node.held.gateways)
    EXPECT_EQ(gateway.grant.ceiling, egress::compile(second));
}

TEST_F(Ceilings, OneWaitsForASandboxWhosePolicyIsStillBeingTakenAway) {
  const SandboxId id = create_with(first);
  node.grant_gate.shut();
  begin(setting(id, std::nullopt));
  EXPECT_FALSE(*begin(networks().set_ceiling(ours, second)));
}

TEST_F(Ceilings, OneCannotHaveCredentials) {
  put("TOKEN", "the value");
  EXPECT_THAT(run(networks().set_ceiling(ours, sending("TOKEN@first.example"))),
              FailsWith(Code::kInvalid, "network_credential_rules"));
}

TEST_F(Ceilings, ACredentialThatCouldNeverPassFailsACreateButNotAWake) {
  put("TOKEN", "the value");
  must(run(networks().set_ceiling(ours, first)));
  const SandboxId id = create_with(sending("TOKEN@first.example"), kSuspended);
  must(run(networks().set_ceiling(ours, second)));
  EXPECT_THAT(run(creating({.network_policy = sending("TOKEN@first.example")})),
              FailsWith(Code::kInvalid, "network_credential_rules[0]"));
  perform(id, kWake);
}

}  // namespace
}  // namespace airlock::control
