#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>

#include "control/test_rig.h"

namespace airlock::control {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::Not;
using enum SandboxState;

using Lives = Rig;

TEST_F(Lives, APageOfLargeSandboxesEndsEarlyAndTheNextGoesOn) {
  Metadata large;
  for (char letter = 'a'; letter < 'q'; ++letter) large.emplace(std::string{letter}, std::string(1023, 'x'));
  for (int i = 0; i < 70; ++i) must(run(creating({.metadata = large})));
  const auto first = must(run(sandboxes().list(ours, {}, {})));
  EXPECT_EQ(first.items.size(), 64U);
  EXPECT_EQ(must(run(sandboxes().list(ours, {}, {.cursor = first.next_cursor}))).items.size(), 6U);
}

TEST_F(Lives, ACreateIsReadableAtOnceAndEndsRunning) {
  node.create_gate.shut();
  const Operation operation = create({.template_ref = "seed:latest", .resources = {.vcpu = 1}});
  EXPECT_FALSE(operation.finished());
  EXPECT_EQ(get(operation.sandbox).state, kCreating);

  const auto waited = begin(sandboxes().wait_for_operation(ours, operation.id, 1h));
  EXPECT_FALSE(*waited);
  node.create_gate.open();
  settle();
  EXPECT_EQ(must(waited->value()).state, OperationState::kSucceeded);
  const Sandbox sandbox = get(operation.sandbox);
  EXPECT_EQ(sandbox.state, kRunning);
  EXPECT_EQ(sandbox.resources, (Resources{1, 1024, 10240}));
  EXPECT_EQ(sandbox.requested, RequestedResources{.vcpu = 1});
  EXPECT_EQ(node.launches.at(0).template_digest, node.machine.templates[0].digest);
}

TEST_F(Lives, ASandboxFromATemplateTakesTheIdThatTheNodeReserves) {
  const SandboxId pooled = node.pooled;
  create();
  EXPECT_EQ(node.launches.at(0).sandbox, (SandboxRef{pooled, 1}));
}

TEST_F(Lives, AWaitThatRunsOutGivesTheOperationAsItStands) {
  node.create_gate.shut();
  const auto waited = begin(sandboxes().wait_for_operation(ours, create().id, 5s));
  advance(4s);
  EXPECT_FALSE(*waited);
  advance(1s);
  EXPECT_FALSE(must(waited->value()).finished());
}

TEST_F(Lives, BadRequestsChangeNothing) {
  EXPECT_THAT(run(creating({.template_ref = "nope"})), FailsWith(Code::kInvalid, "there are: base:latest"));
  EXPECT_THAT(run(creating({.resources = {.vcpu = 0}})), FailsWith(Code::kInvalid, "resources.vcpu"));
  EXPECT_THAT(run(creating({}, key(""))), FailsWith(Code::kInvalid, "Idempotency-Key"));
  EXPECT_EQ(rows_in("sandboxes") + rows_in("operations") + rows_in("idempotency_keys"), 0);
}

TEST_F(Lives, ACallerWhoLeavesAtAnyMomentLeavesAWholeSandboxOrNone) {
  for (int jobs = 0; jobs < 4; ++jobs) {
    calls.spawn(
        keep(std::make_shared<std::optional<Result<Operation>>>(), creating({}, key(std::to_string(jobs)))));
    for (int i = 0; i < jobs; ++i) EXPECT_FALSE(run(sandboxes().get_operation(ours, {})));
    loop.run(calls.cancel_and_join());
    settle();
    EXPECT_EQ(rows_in("sandboxes"), std::ssize(node.running()));
  }
  EXPECT_THAT(node.running(), Not(IsEmpty()));
}

TEST_F(Lives, AVmThatNeverBootsFailsWithItsConsole) {
  node.errors["create"] =
      Error{.message = "the guest did not boot", .details = {{"console", "Kernel panic"}}};
  const Operation operation = create();
  EXPECT_EQ(operation.state, OperationState::kFailed);
  EXPECT_EQ(operation.error, "the guest did not boot");
  EXPECT_EQ(get(operation.sandbox).failure, (SandboxFailure{"the guest did not boot", "Kernel panic"}));
}

TEST_F(Lives, AVmThatDiesFailsWithItsConsoleAndKeepsItsDisk) {
  const Operation operation = create();
  node.end_vm(operation.sandbox, {.message = "killed", .details = {{"console", "last words"}}});
  EXPECT_EQ(settled(operation).state, OperationState::kSucceeded);
  EXPECT_EQ(get(operation.sandbox).state, kFailed);
  EXPECT_EQ(get(operation.sandbox).failure, (SandboxFailure{"killed", "last words"}));
  EXPECT_THAT(node.disks(), ElementsAre(operation.sandbox));
  EXPECT_EQ(remove(operation.sandbox).state, OperationState::kSucceeded);
  EXPECT_THAT(node.disks(), IsEmpty());
}

TEST_F(Lives, ADeleteOutlivesItsSandboxAndReplays) {
  const SandboxId id = create({.metadata = {{"a", true}}}).sandbox;
  const Operation operation = remove(id, key("k"));
  EXPECT_EQ(operation.state, OperationState::kSucceeded);
  EXPECT_THAT(run(sandboxes().get(ours, id)), FailsWith(Code::kNotFound, "no sandbox"));
  EXPECT_FALSE(sandboxes().find(ours, id));
  EXPECT_EQ(rows_in("sandbox_metadata"), 0);
  EXPECT_EQ(remove(id, key("k")), operation);
  EXPECT_THAT(run(sandboxes().remove(ours, id, {})), FailsWith(Code::kNotFound, "no sandbox"));
  EXPECT_THAT(run(sandboxes().remove(ours, create().sandbox, key("k"))),
              FailsWith(Code::kKeyReused, "different"));
}

TEST_F(Lives, ADeleteCancelsAPendingCreate) {
  node.create_gate.shut();
  const Operation created = create();
  const auto waited = begin(sandboxes().wait_for_operation(ours, created.id, 1h));
  EXPECT_EQ(remove(created.sandbox).state, OperationState::kSucceeded);
  EXPECT_EQ(must(waited->value()).state, OperationState::kCanceled);
  EXPECT_EQ(node.create_gate.waiting(), 0U);
}

TEST_F(Lives, ACreateThatEndsWhileADeleteIsBeingRecordedYieldsToIt) {
  node.create_gate.shut();
  node.destroy_gate.shut();
  const Operation created = create();
  node.create_gate.open();  // The create resumes only once the delete's job is queued.
  calls.spawn(keep(std::make_shared<std::optional<Result<Operation>>>(),
                   sandboxes().remove(ours, created.sandbox, {})));
  settle();
  EXPECT_EQ(get(created.sandbox).state, kDeleting);
  EXPECT_EQ(node.destroy_gate.waiting(), 1U);
}

TEST_F(Lives, ASecondDeleteJoinsTheFirst) {
  const SandboxId id = create().sandbox;
  node.destroy_gate.shut();
  const Operation first = remove(id);
  EXPECT_EQ(remove(id, key("k")), first);
  EXPECT_EQ(get(id).state, kDeleting);
  EXPECT_EQ(node.destroy_gate.waiting(), 1U);
}

TEST_F(Lives, ADeleteThatFailsCanBeTriedAgain) {
  const SandboxId id = create().sandbox;
  node.errors["destroy"] = Error{.message = "busy"};
  EXPECT_EQ(remove(id).error, "delete: busy");
  EXPECT_EQ(get(id).state, kFailed);
  node.errors.clear();
  EXPECT_EQ(remove(id).state, OperationState::kSucceeded);
}

TEST_F(Lives, AnOutcomeThatCannotBeRecordedIsTriedAgain) {
  const SandboxId id = create().sandbox;
  store::refuse(database(), "UPDATE", "sandboxes");
  node.end_vm(id, {.message = "killed"});
  advance(1s);
  EXPECT_EQ(get(id).state, kRunning);
  store::stop_refusing(database());
  advance(1s);
  EXPECT_EQ(get(id).state, kFailed);
}

// The database is on a small file system that only this test can see.
struct SmallDisk : Rig {
  void SetUp() override {
    if (store::tests_use_postgres()) GTEST_SKIP() << "only SQLite is on this disk";
    if (::unshare(CLONE_NEWNS) < 0) GTEST_SKIP() << "needs the right to mount";
    ASSERT_EQ(::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), 0);
    ASSERT_EQ(::mount("tmpfs", dir.path().c_str(), "tmpfs", 0, "size=32m"), 0);
    mounted = true;
    Rig::SetUp();
  }

  void TearDown() override {
    Rig::TearDown();
    if (mounted) ::umount2(dir.path().c_str(), MNT_DETACH);
  }

  void fill() const {
    const Fd file = must(open_file(dir / "filler", O_WRONLY | O_CREAT | O_APPEND));
    EXPECT_THAT(write_all(file, std::string(32 * kMiB, 'x')), FailsWith(Code::kNoSpace, ""));
  }

  uint64_t reserved() const { return std::filesystem::file_size(options.database.string() + "-reserve"); }

  bool mounted = false;
};

TEST_F(SmallDisk, AFullDiskRefusesACreateButNeitherADeleteNorARestart) {
  const std::array ids{create().sandbox, create().sandbox, create().sandbox};
  const uint64_t whole = reserved();
  for (const SandboxId id : {ids[0], ids[1]}) {
    fill();
    EXPECT_THAT(run(creating()), FailsWith(Code::kUnavailable, "full"));
    EXPECT_EQ(remove(id).state, OperationState::kSucceeded);
  }

  must(run(control->shut_down()));
  control.reset();
  fill();
  control = must(run(Control::start(node, clock, options)));
  EXPECT_EQ(remove(ids[2]).state, OperationState::kSucceeded);

  EXPECT_LT(reserved(), whole);
  must(remove_tree(dir / "filler"));
  create();
  EXPECT_EQ(reserved(), whole);
}

TEST_F(Lives, AnotherTenantFindsNothingAndHasItsOwnKeys) {
  const Operation operation = create({}, key("k"));
  const auto missing = FailsWith(Code::kNotFound, "there is no");
  EXPECT_THAT(run(sandboxes().get(theirs, operation.sandbox)), missing);
  EXPECT_THAT(run(sandboxes().remove(theirs, operation.sandbox, {})), missing);
  EXPECT_THAT(run(sandboxes().get_operation(theirs, operation.id)), missing);
  EXPECT_THAT(sandboxes().find(theirs, operation.sandbox), missing);
  EXPECT_THAT(must(run(sandboxes().list(theirs, {}, {}))).items, IsEmpty());
  EXPECT_NE(must(run(sandboxes().create(theirs, {.template_ref = "base"}, key("k")))).id, operation.id);
}

TEST_F(Lives, AKeyReplaysForADayAndThenItsRecordsAreSwept) {
  const Operation first = create({}, key("k"));
  remove(first.sandbox);
  restart();
  advance(24h - 1s);
  EXPECT_EQ(create({}, key("k")), first);
  EXPECT_THAT(run(creating({}, key("k", "other"))), FailsWith(Code::kKeyReused, "different request"));
  advance(1s);
  EXPECT_NE(create({.lifecycle = {.idle = IdlePolicy{}}}, key("k", "other")).id, first.id);
  advance(25h);
  EXPECT_EQ(rows_in("operations") + rows_in("idempotency_keys"), 0);
}

TEST_F(Lives, IdleMeansThatNothingIsCreatingOrRunning) {
  const SandboxId first = create().sandbox;
  const SandboxId second = create().sandbox;
  calls.spawn(sandboxes().wait_until_idle());
  remove(first);
  EXPECT_EQ(calls.size(), 1U);
  node.end_vm(second, {});
  settle();
  EXPECT_EQ(calls.size(), 0U);
}

// With its overcommit, the machine has memory for two sandboxes of the default size, and disk for three.
struct Crowding : Rig {
  Crowding() {
    node.machine.memory_mib = 1024;
    node.machine.disk_mib = 3072;
    options.admission.queue_limit = 2;
  }
};

TEST_F(Crowding, ACreateIsRefusedAtItsDeadlineAndItsKeyStaysUnused) {
  const SandboxId first = create().sandbox;
  create();
  const auto third = begin(creating({}, key("k")));
  advance(9s);
  EXPECT_FALSE(*third);
  advance(1s);
  EXPECT_THAT(third->value(), FailsWith(Code::kNoCapacity, "memory"));
  EXPECT_EQ(rows_in("sandboxes"), 2);
  remove(first);
  EXPECT_EQ(create({}, key("k")).state, OperationState::kSucceeded);
}

TEST_F(Crowding, CreatesGetRoomInTheOrderOfArrival) {
  const SandboxId first = create().sandbox;
  create({.resources = {.memory_mib = 512}});
  const auto large = begin(creating());
  const auto small = begin(creating({.resources = {.memory_mib = 512, .disk_mib = 1}}));
  EXPECT_FALSE(*large || *small);
  const auto one_too_many = begin(creating({.resources = {.memory_mib = 512, .disk_mib = 1}}));
  EXPECT_THAT(one_too_many->value(), FailsWith(Code::kNoCapacity, "earlier requests"));
  remove(first);
  EXPECT_TRUE(large->value() && small->value());
}

TEST_F(Crowding, AWakeDoesNotWaitBehindACreateThatLacksOnlyDisk) {
  const SandboxId first = create_in(SandboxState::kSuspended);
  for (int more = 0; more < 2; ++more) create_in(SandboxState::kSuspended);
  const auto fourth = begin(creating());
  perform(first, OperationKind::kWake);
  EXPECT_FALSE(*fourth);
}

TEST_F(Crowding, WhatCouldNeverFitIsRefusedAtOnce) {
  EXPECT_THAT(begin(creating({.resources = {.memory_mib = 2049}}))->value(),
              FailsWith(Code::kInvalid, "resources.memory_mib"));
  EXPECT_THAT(begin(creating({.resources = {.disk_mib = 30721}}))->value(),
              FailsWith(Code::kInvalid, "resources.disk_mib"));
  EXPECT_TRUE(run(creating({.resources = {.memory_mib = 2048, .disk_mib = 30720}})));
}

TEST_F(Crowding, AFailedSandboxFreesItsMemoryButHoldsItsDiskAcrossARestart) {
  std::vector<SandboxId> ids;
  for (int i = 0; i < 3; ++i) {
    ids.push_back(must(begin(creating())->value()).sandbox);
    node.end_vm(ids.back(), {});
  }
  for (int round = 0; round < 2; ++round) {
    const auto refused = begin(creating());
    advance(10s);
    EXPECT_THAT(refused->value(), FailsWith(Code::kNoCapacity, "disk"));
    restart();
  }
  remove(ids[0]);
  EXPECT_TRUE(begin(creating())->value());
}

TEST_F(Crowding, RequestsWithOneKeyConvergeOnTheLastPlace) {
  const SandboxId first = create().sandbox;
  create();
  const auto one = begin(creating({}, key("k")));
  const auto other = begin(creating({}, key("k")));
  remove(first);
  EXPECT_EQ(must(one->value()).id, must(other->value()).id);
}

TEST_F(Crowding, APausedSandboxKeepsItsMemoryAndASuspendedOrStoppedOneWaitsToGetItBack) {
  for (const SandboxState state : {kSuspended, kStopped}) {
    const SandboxId sleeper = create_in(state);
    const SandboxId paused = create_in(kPaused);
    create();
    const OperationKind kind = state == kSuspended ? OperationKind::kWake : OperationKind::kStart;
    const Operation refused = submit(sleeper, kind);
    advance(9s);
    EXPECT_FALSE(settled(refused).finished());
    advance(1s);
    EXPECT_TRUE(settled(refused).lacked_room);
    EXPECT_EQ(get(sleeper).state, state);

    const Operation admitted = submit(sleeper, kind);
    perform(paused, OperationKind::kSuspend);
    EXPECT_EQ(settled(admitted).state, OperationState::kSucceeded);
    remove_all();
  }
}

TEST_F(Crowding, ACreateOrARollbackNeedsNoMoreRoomThanItsSandboxHas) {
  create();
  const SandboxId last = create().sandbox;
  const SnapshotId checkpoint = perform(last, OperationKind::kCheckpoint).snapshot.value();
  EXPECT_EQ(roll_back(last, checkpoint.text()).state, OperationState::kSucceeded);
}

TEST_F(Crowding, AForkIsAdmittedWholeBeforeAnythingIsCaptured) {
  const SandboxId parent = create().sandbox;
  EXPECT_THAT(begin(sandboxes().fork(ours, parent, {.count = 3}, {}))->value(),
              FailsWith(Code::kInvalid, "count"));
  const auto two = begin(sandboxes().fork(ours, parent, {.count = 2}, {}));
  advance(10s);
  EXPECT_THAT(two->value(), FailsWith(Code::kNoCapacity, "2048 MiB of memory"));
  EXPECT_THAT(node.captures, IsEmpty());

  node.errors["capture"] = {};
  EXPECT_EQ(fork(parent).state, OperationState::kFailed);
  node.errors.clear();
  EXPECT_EQ(fork(parent).state, OperationState::kSucceeded);  // The failure gave its room back.
}

TEST_F(Crowding, AdoptedVmsCountEvenIfTheyNoLongerFit) {
  const std::array ids{create().sandbox, create().sandbox};
  node.machine.memory_mib = 512;
  crash_and_start();
  for (const SandboxId id : ids) EXPECT_EQ(get(id).state, kRunning);
  const auto third = begin(creating());
  remove(ids[0]);
  EXPECT_FALSE(*third);
  remove(ids[1]);
  EXPECT_TRUE(third->value());
}

}  // namespace
}  // namespace airlock::control
