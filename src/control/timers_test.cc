// What happens to a sandbox unasked, at the deadline and not before.
#include "control/supervisor.h"
#include "control/test_rig.h"

namespace airlock::control {
namespace {

using ::testing::IsEmpty;
using ::testing::SizeIs;
using enum OperationKind;
using enum SandboxState;

struct Idleness : Rig {
  void create_with(LifecycleChange lifecycle) { id = create({.lifecycle = std::move(lifecycle)}).sandbox; }
  void create_with_stage(IdleSource source) { create_with({.idle = IdlePolicy{.stages = {{source, 100s}}}}); }

  Supervisor::Hold use(Use how = Use::kAccess) {
    return must(run(must(sandboxes().find(ours, id))->use(how)));
  }

  // Nothing for one that is gone.
  std::optional<SandboxState> state() {
    const auto sandbox = run(sandboxes().get(ours, id));
    return sandbox ? std::optional{sandbox->state} : std::nullopt;
  }

  void expect_change(Duration after, std::optional<SandboxState> to) {
    const auto from = state();
    advance(after - 1s);
    EXPECT_EQ(state(), from);
    advance(1s);
    EXPECT_EQ(state(), to);
  }

  void work(Duration how_long, double share) {
    for (; how_long > 0s; how_long -= 10s) {
      node.cpu += std::chrono::duration_cast<Duration>(10s * share);
      advance(10s);
    }
  }

  SandboxId id;
};

TEST_F(Idleness, ByDefaultASandboxIsSuspendedAfterSixHoursAndWakesOnUse) {
  create_with({});
  EXPECT_EQ(get(id).expires_at, clock.now() + 6h);
  expect_change(6h, kSuspended);
  EXPECT_EQ(get(id).expires_at, std::nullopt);
  use();
  expect_change(6h, kSuspended);
}

TEST_F(Idleness, AnEmptyPolicyDoesNothing) {
  create_with({.idle = IdlePolicy{}});
  advance(1000h);
  EXPECT_EQ(state(), kRunning);
}

TEST_F(Idleness, StagesFollowEachOtherOnOneClock) {
  create_with({.idle = IdlePolicy{.stages = {{.after = 4min, .action = IdleAction::kDelete},
                                             {.after = 1min, .action = IdleAction::kPause},
                                             {.after = 2min, .action = IdleAction::kSuspend},
                                             {.after = 3min, .action = IdleAction::kStop}}}});
  for (const SandboxState next : {kPaused, kSuspended, kStopped}) expect_change(1min, next);
  expect_change(1min, std::nullopt);
  EXPECT_THAT(node.held.snapshots, IsEmpty());
}

TEST_F(Idleness, AUseInProgressHoldsOffEveryStageAndItsEndRestartsTheClock) {
  create_with_stage(IdleSource::kCommand);
  auto transfer = use();
  advance(1h);
  EXPECT_EQ(state(), kRunning);
  use(Use::kCommand);
  transfer.reset();
  expect_change(100s, kSuspended);
}

TEST_F(Idleness, LookingIsNotUseAndAccessIsNotACommand) {
  create_with_stage(IdleSource::kCommand);
  advance(50s);
  use();
  expect_change(50s, kSuspended);
  create_with_stage(IdleSource::kAccess);
  advance(50s);
  use();
  expect_change(100s, kSuspended);
}

TEST_F(Idleness, ABusyGuestIsNotIdleUntilItsExtensionRunsOut) {
  create_with_stage(IdleSource::kGuest);
  work(300s, kBusyShare);
  work(90s, kBusyShare / 2);
  expect_change(10s, kSuspended);

  create_with({.idle = IdlePolicy{.stages = {{IdleSource::kGuest, 100s}}, .most_guest_extension = 50s}});
  work(140s, 1);
  expect_change(10s, kSuspended);
}

TEST_F(Idleness, AGuestThatBecomesBusyAtTheLastMomentIsSpared) {
  create_with_stage(IdleSource::kGuest);
  advance(95s);
  node.cpu += 5s;
  advance(5s);
  EXPECT_EQ(state(), kRunning);
}

TEST_F(Idleness, ALifetimeEndsInUseOrAsleepAndAcrossARestart) {
  create_with({.max_lifetime = 1h});
  {
    const auto held = use();
    expect_change(1h, std::nullopt);
  }
  create_with({.max_lifetime = 1h});
  advance(30min);
  restart();
  expect_change(30min, std::nullopt);
}

TEST_F(Idleness, ALifetimeEndsThoughOperationsAreWaiting) {
  create_with({.max_lifetime = 1h});
  node.capture_gate.shut();
  submit(id, kCheckpoint);
  const Operation waiting = submit(id, kCheckpoint);
  advance(1h);
  node.capture_gate.open();
  EXPECT_EQ(settled(waiting).state, OperationState::kCanceled);
  EXPECT_EQ(state(), std::nullopt);
}

TEST_F(Idleness, AnActionThatFailsIsTriedAgainLaterEachTime) {
  create_with_stage(IdleSource::kAccess);
  node.errors["capture"] = {.code = Code::kNoSpace};
  advance(100s);
  advance(kFirstBackOff - 1s);
  EXPECT_THAT(node.captures, SizeIs(1));
  advance(1s);
  EXPECT_THAT(node.captures, SizeIs(2));
  node.errors.clear();
  expect_change(2 * kFirstBackOff, kSuspended);
}

TEST_F(Idleness, PeriodicCheckpointsKeepTheLastFewSkipASleepAndGoWithTheSandbox) {
  create_with({.checkpoints = CheckpointPolicy{.every = 1min, .keep = 2}});
  const SnapshotId asked_for = perform(id, kCheckpoint).snapshot.value();
  advance(59s);
  EXPECT_THAT(node.captures, SizeIs(1));
  for (const Duration step : {1s, 60s, 60s}) advance(step);
  ASSERT_THAT(snapshots(), SizeIs(3));
  EXPECT_EQ(snapshots()[1].created_at, clock.now() - 1min);

  perform(id, kPause);
  advance(10min + 20s);
  perform(id, kWake);
  advance(39s);
  EXPECT_THAT(node.captures, SizeIs(4));
  advance(1s);
  EXPECT_THAT(node.captures, SizeIs(5));

  remove(id);
  ASSERT_THAT(snapshots(), SizeIs(1));
  EXPECT_EQ(snapshots()[0].id, asked_for);
  expect_agreement();
}

TEST_F(Idleness, ANewTimeoutCountsFromNowWakesNothingAndReplays) {
  create_with({.idle = IdlePolicy::simple(1h, IdleAction::kDelete)});
  perform(id, kSuspend);
  advance(30min);
  const Time end = must(run(sandboxes().set_timeout(ours, id, 1min, key("k"))));
  EXPECT_EQ(end, clock.now() + 1min);
  advance(30s);
  EXPECT_EQ(must(run(sandboxes().set_timeout(ours, id, 1min, key("k")))), end);
  crash_and_start();
  EXPECT_EQ(state(), kSuspended);
  expect_change(30s, std::nullopt);

  create_with_stage(IdleSource::kCommand);
  EXPECT_THAT(run(sandboxes().set_timeout(ours, id, 1min, {})),
              FailsWith(Code::kConflict, "one access_idle stage"));
}

TEST_F(Idleness, ATimeoutThatIsStillBeingRecordedAtTheOldDeadlineHolds) {
  create_with_stage(IdleSource::kAccess);
  advance(99s);
  auto blocker = store::holding_up_writes(database());
  std::optional<Result<Time>> deadline;
  calls.spawn(store_in(deadline, sandboxes().set_timeout(ours, id, 50s, {})));
  loop.settle();
  clock.advance(1s);
  loop.settle();
  must(blocker.execute("COMMIT"));
  settle();
  EXPECT_TRUE(deadline.value());
  EXPECT_EQ(state(), kRunning);
  expect_change(49s, kSuspended);
}

TEST_F(Idleness, AnUpdateReplacesWhatItNamesAndRestartsTheClock) {
  id = create({.metadata = {{"old", 1}}, .lifecycle = {.max_lifetime = 9h}}).sandbox;
  advance(1h);
  const SandboxChange change{.metadata = Metadata{{"new", 2}},
                             .lifecycle = {.idle = IdlePolicy::simple(1min, IdleAction::kPause)}};
  EXPECT_EQ(must(run(sandboxes().update(ours, id, change, {}))).state, OperationState::kSucceeded);
  expect_change(1min, kPaused);
  crash_and_start();
  EXPECT_EQ(get(id).metadata, change.metadata);
  EXPECT_EQ(get(id).lifecycle.max_lifetime, 9h);
}

TEST_F(Idleness, ADeadlineSurvivesACleanRestartOrAQuietCrashExactly) {
  options.on_exit = OnExit::kKeep;
  restart();
  for (const bool clean : {true, false}) {
    create_with_stage(IdleSource::kAccess);
    advance(50s);
    use();
    const Duration quiet = clean ? Duration{1s} : kQuietBeforeSaving;
    advance(quiet);
    clean ? restart() : crash_and_start();
    expect_change(100s - quiet, kSuspended);
  }
}

TEST_F(Idleness, UseCostsOneWriteAndACrashJustAfterItMakesNoDeadlineEarly) {
  create_with_stage(IdleSource::kAccess);
  advance(50s);
  use();
  const std::string written = stored_bytes();
  advance(5s);
  use();
  EXPECT_TRUE(stored_bytes() == written);
  crash_and_start();
  expect_change(100s, kSuspended);
}

struct Expiring : Idleness {
  void create_to(IdleAction action) {
    create_with({.idle = IdlePolicy{.wake_on_access = true},
                 .expiry = Expiry{.action = action, .after = 100s, .after_wake = 300s}});
  }
};

TEST_F(Expiring, NeitherUseNorACheckpointNorACrashMovesTheEnd) {
  create_to(IdleAction::kDelete);
  advance(40s);
  perform(id, kCheckpoint);
  crash_and_start();
  const auto hold = use();
  EXPECT_EQ(get(id).expires_at, clock.now() + 60s);
  expect_change(60s, std::nullopt);
}

TEST_F(Expiring, AMovedEndSurvivesACrash) {
  create_to(IdleAction::kStop);
  advance(99s);
  must(run(sandboxes().move_end(ours, id, 50s, Sandboxes::Move::kEitherWay)));
  crash_and_start();
  expect_change(50s, kStopped);
}

TEST_F(Expiring, OnlyTheFirstToSetAnEndAfterAWakeMayShortenIt) {
  create_with({});
  must(run(sandboxes().move_end(ours, id, 30s, Sandboxes::Move::kEitherWay)));
  perform(id, kSuspend);
  advance(1s);
  perform(id, kWake);
  EXPECT_EQ(get(id).expires_at, clock.now() + 5min);
  for (const Duration time : {60s, 10s})
    must(run(sandboxes().move_end(ours, id, time, Sandboxes::Move::kAfterWake)));
  expect_change(60s, std::nullopt);
}

TEST_F(Expiring, ASandboxAtRestDoesNotExpireAndHasANewLifeWhenItRuns) {
  for (const OperationKind rest : {kPause, kSuspend, kStop}) {
    create_to(IdleAction::kDelete);
    perform(id, rest);
    advance(1000h);
    restart();
    advance(1000h);
    perform(id, rest == kStop ? kStart : kWake);
    crash_and_start();
    expect_change(300s, std::nullopt);
  }
}

TEST_F(Expiring, TheServersOwnSuspendNeitherStopsNorRestartsTheClock) {
  for (const bool is_used : {false, true}) {
    create_to(IdleAction::kDelete);
    advance(40s);
    restart();
    if (is_used) use();
    expect_change(60s, std::nullopt);
  }
}

TEST_F(Expiring, OneThatTheServerSuspendedIsThenAsleepInEarnest) {
  create_with({.idle = IdlePolicy{}, .expiry = Expiry{.action = IdleAction::kSuspend, .after = 100s}});
  restart();
  advance(100s);
  EXPECT_THAT(must(sandboxes().find(ours, id))->check_reachable(Use::kAccess),
              FailsWith(Code::kConflict, "suspended"));
  expect_agreement();
}

TEST_F(Expiring, AForksChildCountsFromItsOwnBirthAndHasNoPortOpened) {
  create_to(IdleAction::kDelete);
  must(run(sandboxes().update(ours, id, {.port = PortChange{80, Visibility::kPublic, "http"}}, {})));
  advance(90s);
  id = fork(id).children.at(0).sandbox;
  EXPECT_EQ(get(id).ingress.visibility_of(80), Visibility::kClosed);
  expect_change(100s, std::nullopt);
}

TEST_F(Expiring, AFailedSandboxIsClearedAwayOnlyIfItWasToBeDeleted) {
  for (const IdleAction action : {IdleAction::kDelete, IdleAction::kSuspend}) {
    create_to(action);
    node.end_vm(id, {.message = "killed"});
    settle();
    expect_change(100s, action == IdleAction::kDelete ? std::nullopt : std::optional{kFailed});
  }
}

TEST_F(Expiring, RetentionCountsOnlyTheLatestRest) {
  create_with({.idle = IdlePolicy{}, .retention = 1h});
  advance(2h);
  perform(id, kSuspend);
  advance(59min);
  perform(id, kWake);
  restart();
  advance(2h);
  perform(id, kSuspend);
  expect_change(1h, std::nullopt);
}

}  // namespace
}  // namespace airlock::control
