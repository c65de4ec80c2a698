// What each operation does in each state, and how they queue.
#include "control/supervisor.h"
#include "control/test_rig.h"

namespace airlock::control {
namespace {

using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Pair;
using ::testing::SizeIs;
using enum OperationKind;
using enum SandboxState;

constexpr auto kSucceeded = OperationState::kSucceeded;

using Operations = Rig;

TEST_F(Operations, EachLeadsWhereItShouldOrFailsAndChangesNothing) {
  constexpr std::array kFrom{kRunning, kPaused, kSuspended, kStopped, kFailed};
  constexpr std::nullopt_t kNo = std::nullopt;
  const std::map<OperationKind, std::array<std::optional<SandboxState>, 5>> table{
      {kPause, {kPaused, kPaused, kNo, kNo, kNo}},
      {kResume, {kRunning, kRunning, kNo, kNo, kNo}},
      {kSuspend, {kSuspended, kSuspended, kSuspended, kNo, kNo}},
      {kWake, {kRunning, kRunning, kRunning, kNo, kNo}},
      {kRestore, {kRunning, kNo, kRunning, kNo, kNo}},
      {kStop, {kStopped, kStopped, kStopped, kStopped, kFailed}},
      {kKill, {kStopped, kStopped, kStopped, kStopped, kFailed}},
      {kStart, {kRunning, kNo, kRunning, kRunning, kRunning}},
      {kCheckpoint, {kRunning, kPaused, kSuspended, kStopped, kFailed}}};
  for (const auto& [kind, ends] : table) {
    for (size_t i = 0; i < kFrom.size(); ++i) {
      SCOPED_TRACE(fmt::format("{} when {}", name_of(kind), name_of(kFrom[i])));
      const SandboxId id = create_in(kFrom[i]);
      const Operation operation = submit(id, kind);
      EXPECT_EQ(operation.state, ends[i] ? kSucceeded : OperationState::kFailed);
      if (!ends[i]) EXPECT_THAT(operation.error, HasSubstr(fmt::format("that is {}", name_of(kFrom[i]))));
      EXPECT_EQ(get(id).state, ends[i].value_or(kFrom[i]));
      expect_agreement();
      remove_all();
    }
  }
}

TEST_F(Operations, EachReadsAsItsOwnStateWhileItRuns) {
  const SandboxId id = create().sandbox;
  for (const auto& [kind, state] : {std::pair{kPause, kPausing},
                                    {kWake, kResuming},
                                    {kCheckpoint, kSuspending},
                                    {kSuspend, kSuspending},
                                    {kWake, kRestoring},
                                    {kStop, kStopping},
                                    {kStart, kStarting},
                                    {kDelete, kDeleting}}) {
    node.stall.shut();
    EXPECT_EQ(submit(id, kind).state, OperationState::kRunning);
    EXPECT_EQ(get(id).state, state);
    EXPECT_EQ(all().at(0).state, state);
    node.stall.open();
    settle();
  }
}

TEST_F(Operations, RoundsOfSuspendAndWakeKeepEverythingAndOneSnapshot) {
  const SandboxId id = create().sandbox;
  std::optional<SnapshotId> last;
  for (int round = 1; round <= 3; ++round) {
    node.guest(id) = {.disk = round, .memory = -round};
    const Operation suspended = perform(id, kSuspend);
    EXPECT_EQ(node.captures.back().like, std::exchange(last, suspended.snapshot));
    EXPECT_THAT(node.disks(), IsEmpty());
    perform(id, kWake);
    EXPECT_THAT(content_of(id), Pair(round, -round));
    EXPECT_EQ(get(id).generation, round + 1U);
    EXPECT_THAT(node.held.snapshots, SizeIs(1));
  }
}

TEST_F(Operations, ASuspendIsOnRecordBeforeItsFrozenVmIsDestroyedAndEndsAfter) {
  const SandboxId id = create().sandbox;
  node.destroy_gate.shut();
  EXPECT_FALSE(submit(id, kSuspend).finished());
  EXPECT_TRUE(node.guest(id).paused);
  EXPECT_EQ(rows_in("sandboxes WHERE state = 'suspended'"), 1);
}

TEST_F(Operations, ASuspendWhoseVmEndsFirstDoesNotPassForOne) {
  const SandboxId id = create().sandbox;
  node.capture_gate.shut();
  const Operation operation = submit(id, kSuspend);
  node.end_vm(id, {.message = "killed"});
  node.capture_gate.open();
  EXPECT_THAT(settled(operation).error, HasSubstr("the VM ended"));
  EXPECT_EQ(get(id).state, kFailed);
  expect_agreement();
}

TEST_F(Operations, AStartKeepsTheDiskAndNotTheMemory) {
  for (const SandboxState state : {kSuspended, kStopped, kFailed}) {
    const SandboxId id = create_in(state);
    perform(id, kStart);
    EXPECT_THAT(content_of(id), Pair(1, 0));
    EXPECT_EQ(get(id).failure, std::nullopt);
  }
  const SandboxId id = create_in(kSuspended);
  perform(id, kStop);
  EXPECT_THAT(submit(id, kWake).error, HasSubstr("start it"));
  perform(id, kStart);
  EXPECT_THAT(content_of(id), Pair(1, 0));
}

TEST_F(Operations, ASandboxThatNeverHadADiskCannotBeStarted) {
  node.errors["create"] = {};
  const SandboxId id = create().sandbox;
  node.errors.clear();
  for (const OperationKind kind : {kStart, kCheckpoint})
    EXPECT_THAT(submit(id, kind).error, HasSubstr("has no disk"));
}

TEST_F(Operations, AWakeThatCannotLoadTheMemoryNamesTheWayOut) {
  const SandboxId id = create_in(kSuspended);
  node.errors["create"] = {.code = Code::kConflict, .message = "it needs another VMM"};
  EXPECT_THAT(submit(id, kWake).error, HasSubstr("another VMM; the sandbox is still suspended, and start"));
  EXPECT_EQ(get(id).state, kSuspended);
}

TEST_F(Operations, AWakeOnAFullDiskIsToBeTriedAgainAndNotGivenUp) {
  const SandboxId id = create_in(kSuspended);
  node.errors["create"] = {.code = Code::kNoSpace, .message = "the disk is full"};
  const Operation wake = submit(id, kWake);
  EXPECT_EQ(wake.error, "the disk is full");
  EXPECT_TRUE(wake.lacked_room);
}

TEST_F(Operations, AStartOnAnotherVmmRecordsItsLevel) {
  const SandboxId id = create_in(kStopped);
  node.machine.isolation = Isolation::kFirecracker;
  restart();
  EXPECT_EQ(get(id).isolation, Isolation::kQemuEmulated);
  perform(id, kStart);
  restart();
  EXPECT_EQ(get(id).isolation, Isolation::kFirecracker);
}

TEST_F(Operations, TheyRunInOrderAndOnlyARepeatOfTheLastJoins) {
  const SandboxId id = create().sandbox;
  node.capture_gate.shut();
  const Operation first = submit(id, kSuspend);
  EXPECT_EQ(submit(id, kSuspend).id, first.id);
  const Operation wake = submit(id, kWake);
  EXPECT_EQ(wake.state, OperationState::kQueued);
  const Operation second = submit(id, kSuspend);
  EXPECT_NE(second.id, first.id);
  EXPECT_NE(submit(id, kCheckpoint).id, submit(id, kCheckpoint).id);
  node.capture_gate.open();
  settle();
  EXPECT_EQ(settled(wake).outcome, kRunning);
  EXPECT_EQ(settled(second).outcome, kSuspended);
}

TEST_F(Operations, TheQueueIsBoundedButForADeleteWhichCancelsWhatWaits) {
  const SandboxId id = create().sandbox;
  node.capture_gate.shut();
  const auto order = [&](OperationKind kind) {
    return run(sandboxes().submit(ours, id, {.kind = kind}, {}));
  };
  std::vector<Operation> queued;
  while (queued.size() < kMostQueuedOperations) queued.push_back(must(order(kCheckpoint)));
  EXPECT_THAT(order(kPause), FailsWith(Code::kExhausted, "32 operations"));

  const Operation deleted = remove(id);
  EXPECT_THAT(order(kPause), FailsWith(Code::kConflict, "deleting"));
  EXPECT_THAT(run(sandboxes().update(ours, id, {}, {})), FailsWith(Code::kConflict, "deleting"));
  node.capture_gate.open();
  EXPECT_EQ(must(run(sandboxes().wait_for_operation(ours, deleted.id, 1h))).state, kSucceeded);
  EXPECT_EQ(settled(queued.front()).state, kSucceeded);
  EXPECT_EQ(rows_in("operations WHERE state = 'canceled'"), std::ssize(queued) - 1);
  EXPECT_THAT(node.captures, SizeIs(1));
}

TEST_F(Operations, ADeleteCancelsAWakeAndNeedsNoSoundSnapshot) {
  const SandboxId id = create_in(kSuspended);
  node.held.snapshots.clear();
  node.create_gate.shut();
  const Operation wake = submit(id, kWake);
  EXPECT_EQ(remove(id).state, kSucceeded);
  EXPECT_EQ(settled(wake).state, OperationState::kCanceled);
  EXPECT_EQ(rows_in("snapshots"), 0);
}

TEST_F(Operations, AKeyReplaysEachKindOfRequest) {
  const SandboxId id = create().sandbox;
  const auto twice = [&](auto request) {
    EXPECT_EQ(settled(must(run(request()))).id, must(run(request())).id);
  };
  twice([&] { return sandboxes().submit(ours, id, {.kind = kCheckpoint}, key("a")); });
  twice([&] { return sandboxes().fork(ours, id, {}, key("b")); });
  twice([&] { return sandboxes().update(ours, id, {}, key("c")); });
  EXPECT_THAT(node.captures, SizeIs(2));
  EXPECT_THAT(all(), SizeIs(2));
}

using Forks = Rig;

TEST_F(Forks, ChildrenComeFromOneCaptureSideBySideAndInheritWhatIsNotOverridden) {
  const SandboxId parent = create_in(kRunning, {.name = "parent",
                                                .env = {{"A", "parent"}, {"B", "parent"}},
                                                .metadata = {{"a", 1}, {"b", 1}},
                                                .lifecycle = {.idle = IdlePolicy{}, .max_lifetime = 2h}});
  node.create_gate.shut();
  const Operation operation =
      fork(parent,
           {.count = 3, .env = {{"B", "child"}}, .metadata = {{"b", 2}}, .lifecycle = {.max_lifetime = 1h}});
  EXPECT_FALSE(operation.finished());
  EXPECT_EQ(node.create_gate.waiting(), 3U);
  EXPECT_TRUE(must(sandboxes().find(ours, parent))->is_usable());
  node.create_gate.open();

  ASSERT_THAT(node.captures, SizeIs(1));
  EXPECT_EQ(node.captures[0].restores, 3U);
  const auto children = settled(operation).children;
  ASSERT_THAT(children, SizeIs(3));
  crash_and_start();
  for (const Operation& made : children) {
    const Sandbox child = get(made.sandbox);
    EXPECT_EQ(made.state, kSucceeded);
    EXPECT_THAT(content_of(child.id), Pair(1, 2));
    EXPECT_EQ(child.name, std::nullopt);
    EXPECT_EQ(child.metadata, (Metadata{{"a", 1}, {"b", 2}}));
    EXPECT_EQ(child.lifecycle, Lifecycle{.max_lifetime = 1h});
    EXPECT_EQ(must(sandboxes().find(ours, child.id))->env(), (Environment{{"A", "parent"}, {"B", "child"}}));
  }
  remove_all();
}

TEST_F(Forks, ASleepingOrStoppedParentIsLeftAsItIs) {
  for (const SandboxState state : {kPaused, kSuspended, kStopped}) {
    const SandboxId parent = create_in(state);
    const SandboxId child = fork(parent).children.at(0).sandbox;
    EXPECT_EQ(get(parent).state, state);
    EXPECT_EQ(get(child).state, kRunning);
    EXPECT_THAT(content_of(child), Pair(1, state == kStopped ? 0 : 2));
    expect_agreement();
  }
}

TEST_F(Forks, OneOfASuspendedParentChecksForSpaceFirst) {
  const SandboxId parent = create_in(kSuspended);
  node.room_for_restores = 2;
  EXPECT_THAT(fork(parent, {.count = 3}).error, HasSubstr("disk is full"));
  EXPECT_THAT(all(), SizeIs(1));
  EXPECT_THAT(fork(parent, {.count = 2}).children, SizeIs(2));
}

TEST_F(Forks, OneFailsOnlyIfEveryChildDoes) {
  const SandboxId parent = create().sandbox;
  node.calls_until_failure = 1;
  const Operation partly = fork(parent, {.count = 2});
  EXPECT_EQ(partly.state, kSucceeded);
  EXPECT_EQ(std::ranges::count(partly.children, "create broke", &Operation::error), 1);
  node.errors["create"] = {.message = "no"};
  EXPECT_EQ(fork(parent, {.count = 2}).error, "no child could be started: no");
}

TEST_F(Forks, LimitsHoldForWhatIsInheritedToo) {
  Metadata full;
  while (full.size() < 64) full.emplace(std::to_string(full.size()), true);
  const SandboxId parent = create({.metadata = full}).sandbox;
  EXPECT_THAT(run(sandboxes().fork(ours, parent, {.metadata = {{"more", true}}}, {})),
              FailsWith(Code::kInvalid, "metadata"));
  EXPECT_THAT(run(sandboxes().fork(theirs, parent, {}, {})), FailsWith(Code::kNotFound, "no sandbox"));
  EXPECT_THAT(node.captures, IsEmpty());
}

}  // namespace
}  // namespace airlock::control
