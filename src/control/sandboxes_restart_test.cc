// Exits, crashes and reboots.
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

struct Restarts : Rig {
  Result<Supervisor::Hold> use(SandboxId id) {
    return run(must(sandboxes().find(ours, id))->use(Use::kAccess));
  }
};

TEST_F(Restarts, AnExitSuspendsAFewAtATimeAndTheyWakeOnUseWhateverTheirPolicy) {
  const SandboxSpec never_wakes{.lifecycle = {.idle = IdlePolicy{}}};
  const SandboxId asleep = create_in(kSuspended, never_wakes);
  std::vector<SandboxId> ids{create_in(kPaused, never_wakes)};
  while (ids.size() <= kSuspendsAtOnce) ids.push_back(create_in(kRunning, never_wakes));
  node.capture_gate.shut();
  const auto done = begin(control->shut_down());
  EXPECT_EQ(node.capture_gate.waiting(), kSuspendsAtOnce);
  EXPECT_THAT(run(creating()), FailsWith(Code::kUnavailable, "shutting down"));
  EXPECT_THAT(use(ids[0]), FailsWith(Code::kConflict, "not running"));
  node.capture_gate.open();
  settle();
  must(done->value());
  EXPECT_THAT(node.disks(), IsEmpty());

  restart();
  for (const SandboxId id : ids) {
    EXPECT_EQ(get(id).state, kSuspended);
    must(use(id));
    EXPECT_THAT(content_of(id), Pair(1, 2));
  }
  perform(ids[0], kSuspend);
  for (const SandboxId id : {asleep, ids[0]}) EXPECT_THAT(use(id), FailsWith(Code::kConflict, "suspended"));
}

TEST_F(Restarts, AnExitLeavesRunningWhatItCannotSuspendAndSaysSo) {
  create();
  create();
  node.calls_until_failure = 0;
  EXPECT_THAT(run(control->shut_down()), FailsWith(Code::kInternal, "1 of the sandboxes"));
  EXPECT_THAT(node.running(), SizeIs(1));
  control.reset();
  start();
  settle();
  expect_agreement();
}

TEST_F(Restarts, AnExitGivesUpAPendingCreate) {
  node.create_gate.shut();
  const Operation operation = create();
  restart();
  EXPECT_THAT(settled(operation).error, HasSubstr("shutting down"));
  EXPECT_EQ(get(operation.sandbox).state, kFailed);
}

TEST_F(Restarts, AnExitThatKeepsFinishesOneStepAndLeavesTheRestToTheNextServer) {
  options.on_exit = OnExit::kKeep;
  restart();
  const SandboxId id = create().sandbox;
  node.capture_gate.shut();
  const Operation begun = submit(id, kCheckpoint);
  const Operation waiting = submit(id, kStop);
  const auto done = begin(control->shut_down());
  EXPECT_FALSE(*done);
  node.capture_gate.open();
  EXPECT_EQ(settled(begun).state, OperationState::kSucceeded);
  must(done->value());
  EXPECT_THAT(node.running(), SizeIs(1));
  restart();
  EXPECT_EQ(settled(waiting).outcome, kStopped);
}

TEST_F(Restarts, VmsAreTakenOverAllAtOnceAndPutAsTheirRecordsSay) {
  const std::array ids{create_in(kRunning), create_in(kRunning), create_in(kPaused)};
  crash();
  for (const SandboxId id : ids) node.guest(id).paused = id != ids[2];
  node.pause_gate.shut();
  const auto started = std::make_shared<std::optional<Result<std::unique_ptr<Control>>>>();
  calls.spawn(keep(started, Control::start(node, clock, options)));
  while (node.pause_gate.waiting() == 0) loop.settle();
  loop.settle();
  EXPECT_EQ(node.pause_gate.waiting(), 3U);
  node.pause_gate.open();
  loop.run(calls.join());
  control = must(std::move(started->value()));
  EXPECT_EQ(get(ids[2]).state, kPaused);
  expect_agreement();
}

TEST_F(Restarts, AVmThatCannotBeThawedIsTriedAgainAtItsNextUse) {
  const SandboxId id = create_in(kRunning, {.lifecycle = {.idle = IdlePolicy{}}});
  crash();
  node.guest(id).paused = true;
  node.calls_until_failure = 0;
  start();
  must(use(id));
  EXPECT_FALSE(node.guest(id).paused);
}

TEST_F(Restarts, AfterARebootWhatRanIsStoppedAndCanBeStartedAndWhatSleptWakes) {
  const std::array ran{create_in(kRunning), create_in(kPaused)};
  const SandboxId slept = create_in(kSuspended);
  const SandboxId lost = create().sandbox;
  crash();
  for (const SandboxId id : ran) node.end_vm(id, {});
  node.held.lives.erase({lost});
  start();
  for (const SandboxId id : ran) {
    EXPECT_EQ(get(id).state, kStopped);
    perform(id, kStart);
    EXPECT_THAT(content_of(id), Pair(1, 0));
  }
  perform(slept, kWake);
  EXPECT_THAT(content_of(slept), Pair(1, 2));
  EXPECT_EQ(get(lost).failure.value().reason, "its disk is missing");
}

TEST_F(Restarts, ARebootInTheMiddleOfAWakeCostsNoMemory) {
  const SandboxId id = create_in(kSuspended);
  node.moments_until_stall = 1;
  submit(id, kWake);
  crash();
  node.end_vm(id, {});
  start();
  settle();
  EXPECT_THAT(content_of(id), Pair(1, 2));
}

TEST_F(Restarts, AnEmptyDatabaseCostsNoDiskAndNoSnapshot) {
  create_in(kSuspended);
  perform(create().sandbox, kCheckpoint);
  crash();
  use_empty_database();
  start();
  advance(48h);
  EXPECT_THAT(node.running(), SizeIs(1));
  EXPECT_THAT(node.held.snapshots, SizeIs(2));
}

TEST_F(Restarts, ADatabaseThatIsOlderOrNewerThanTheNodeCostsNoLife) {
  const SandboxId older = create_in(kSuspended);
  const SandboxId newer = create_in(kStopped);
  perform(newer, kStart);
  crash();
  node.held.lives = {{{older, 2}, {.disk = 7}}, {{newer, 1}, {.has_vm = false}}};
  start();
  EXPECT_THAT(node.disks(), SizeIs(2));
  perform(older, kWake);
  EXPECT_EQ(get(older).generation, 3U);
  EXPECT_EQ(node.held.lives.at({older, 2}).disk, 7);
  remove_all();
}

}  // namespace
}  // namespace airlock::control
