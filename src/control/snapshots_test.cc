// Checkpoints, rollbacks, and how long a snapshot is kept.
#include "control/test_rig.h"

namespace airlock::control {
namespace {

using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Optional;
using ::testing::Pair;
using ::testing::SizeIs;
using enum OperationKind;
using enum SandboxState;

struct Checkpoints : Rig {
  SnapshotId checkpoint(SandboxId id, std::optional<std::string> label = {}) {
    advance(1s);
    return submit(id, {.kind = kCheckpoint, .label = std::move(label)}).snapshot.value();
  }

  Snapshot snapshot(SnapshotId id) { return must(run(control->snapshots().get(ours, id))); }

  Result<> erase(SnapshotId id) {
    const Result<> erased = run(control->snapshots().remove(ours, id));
    settle();
    return erased;
  }
};

TEST_F(Checkpoints, OneOutlivesItsSandboxAndMakesOthersUntilItIsDeleted) {
  const SandboxId source = create_in(kRunning, {.resources = {.vcpu = 1}});
  const SnapshotId id = checkpoint(source, "'; --");
  remove(source);
  EXPECT_EQ(snapshot(id).label, "'; --");
  EXPECT_EQ(std::pair(snapshot(id).logical_bytes, snapshot(id).stored_bytes), std::pair(1000UL, 100UL));

  const SandboxId whole = create({.snapshot = id}).sandbox;
  EXPECT_THAT(content_of(whole), Pair(1, 2));
  EXPECT_EQ(get(whole).resources.vcpu, 1U);
  EXPECT_THAT(content_of(create({.snapshot = id, .disk_only = true}).sandbox), Pair(1, 0));
  EXPECT_THAT(run(creating({.snapshot = id, .resources = {.vcpu = 2}})),
              FailsWith(Code::kInvalid, "resources"));
  perform(whole, kSuspend);
  EXPECT_EQ(node.captures.back().like, id);

  must(erase(id));
  EXPECT_FALSE(node.held.snapshots.contains({ours, id}));
  EXPECT_THAT(run(creating({.snapshot = id})), FailsWith(Code::kInvalid, "snapshot does not exist"));
}

TEST_F(Checkpoints, OneOfASuspendedSandboxSharesItsContentUntilBothAreGone) {
  const SandboxId source = create_in(kSuspended);
  const SnapshotId id = checkpoint(source);
  EXPECT_THAT(node.captures, SizeIs(1));
  EXPECT_EQ(snapshot(id).stored_bytes, 0U);
  perform(source, kStop);
  const SnapshotId without_memory = checkpoint(source);
  remove(source);
  EXPECT_THAT(content_of(create({.snapshot = id}).sandbox), Pair(1, 2));
  must(erase(id));
  EXPECT_THAT(content_of(create({.snapshot = without_memory}).sandbox), Pair(1, 0));
  must(erase(without_memory));
  EXPECT_THAT(node.held.snapshots, IsEmpty());
}

TEST_F(Checkpoints, TheOneThatASandboxIsSuspendedInCannotBeDeleted) {
  const SandboxId id = create_in(kSuspended);
  const SnapshotId image = get(id).snapshot.value();
  EXPECT_THAT(erase(image), FailsWith(Code::kConflict, id.text()));
  perform(id, kWake);
  must(erase(image));
  perform(id, kSuspend);
  expect_agreement();
}

TEST_F(Checkpoints, OneThatIsDeletedStaysForTheOperationsThatNeedIt) {
  const SandboxId source = create_in(kRunning);
  const SnapshotId id = checkpoint(source);
  node.create_gate.shut();
  const std::array operations{create({.snapshot = id}), roll_back(source, id.text())};
  must(erase(id));
  EXPECT_THAT(snapshots(), IsEmpty());
  node.create_gate.open();
  for (const Operation& operation : operations)
    EXPECT_EQ(settled(operation).state, OperationState::kSucceeded);
  EXPECT_THAT(node.held.snapshots, IsEmpty());
}

TEST_F(Checkpoints, ARemovalThatFailsIsTriedAgain) {
  const SnapshotId id = checkpoint(create().sandbox);
  node.errors["remove_snapshot"] = {};
  must(erase(id));
  node.errors.clear();
  EXPECT_THAT(node.held.snapshots, SizeIs(1));
  advance(1min);
  EXPECT_THAT(node.held.snapshots, IsEmpty());
}

TEST_F(Checkpoints, ARollbackFromAnyStateGoesToTheNewestWithTheLabel) {
  for (const SandboxState state : {kRunning, kPaused, kSuspended, kStopped}) {
    const SandboxId id = create().sandbox;
    checkpoint(id, "good");
    node.guest(id) = {.disk = 3, .memory = 4};
    checkpoint(id, "good");
    node.guest(id) = {.disk = 5, .memory = 6};
    if (state != kRunning) perform(id, state == kPaused ? kPause : state == kSuspended ? kSuspend : kStop);
    EXPECT_EQ(roll_back(id, "good").outcome, kRunning);
    EXPECT_THAT(content_of(id), Pair(3, 4));
    EXPECT_EQ(get(id).generation, 2U);
    submit(id, {.kind = kRollback, .snapshot_name = "good", .disk_only = true});
    EXPECT_THAT(content_of(id), Pair(3, 0));
    expect_agreement();
  }
}

TEST_F(Checkpoints, ARollbackTakesOnlyTheSandboxsOwn) {
  const SnapshotId foreign = checkpoint(create().sandbox, "good");
  const SandboxId id = create().sandbox;
  for (const std::string& name : {foreign.text(), std::string{"good"}}) {
    EXPECT_THAT(run(sandboxes().submit(ours, id, {.kind = kRollback, .snapshot_name = name}, {})),
                FailsWith(Code::kNotFound, "no snapshot"));
  }
}

TEST_F(Checkpoints, DamageIsReportedAndGivesNoVm) {
  const SnapshotId id = checkpoint(create_in(kSuspended));
  EXPECT_EQ(must(run(control->snapshots().verify(ours, id))), std::nullopt);
  node.held.snapshots.clear();
  EXPECT_THAT(must(run(control->snapshots().verify(ours, id))), Optional(HasSubstr("is missing")));
  EXPECT_THAT(create({.snapshot = id}).error, HasSubstr(id.text()));
  EXPECT_THAT(node.running(), IsEmpty());
}

TEST_F(Checkpoints, ARollbackNeverTakesAnOlderOneForALabelThatIsBeingTaken) {
  const SandboxId id = create().sandbox;
  checkpoint(id, "good");
  node.capture_gate.shut();
  checkpoint(id, "good");
  EXPECT_THAT(run(sandboxes().submit(ours, id, {.kind = kRollback, .snapshot_name = "good"}, {})),
              FailsWith(Code::kConflict, "still being taken"));
}

TEST_F(Checkpoints, VerificationsTakeTurnsAndOnlySoManyWait) {
  const SnapshotId id = checkpoint(create().sandbox);
  node.capture_gate.shut();
  for (size_t i = 0; i < Snapshots::kMostVerifications; ++i)
    EXPECT_FALSE(*begin(control->snapshots().verify(ours, id)));
  EXPECT_EQ(node.capture_gate.waiting(), 1U);
  EXPECT_THAT(begin(control->snapshots().verify(ours, id))->value(),
              FailsWith(Code::kExhausted, "try again"));
}

TEST_F(Checkpoints, AnotherTenantFindsNone) {
  const SnapshotId id = checkpoint(create().sandbox);
  const auto missing = FailsWith(Code::kNotFound, "no snapshot");
  EXPECT_THAT(run(control->snapshots().get(theirs, id)), missing);
  EXPECT_THAT(run(control->snapshots().verify(theirs, id)), missing);
  EXPECT_THAT(run(control->snapshots().remove(theirs, id)), missing);
  EXPECT_THAT(must(run(control->snapshots().list(theirs, {}, {}))).items, IsEmpty());
  EXPECT_THAT(run(sandboxes().create(theirs, {.snapshot = id}, {})),
              FailsWith(Code::kInvalid, "does not exist"));
}

TEST_F(Checkpoints, TheyComeInPagesNewestFirstAndBySandbox) {
  const SandboxId id = create().sandbox;
  const std::array made{checkpoint(id), checkpoint(create().sandbox), checkpoint(id)};
  const auto first = must(run(control->snapshots().list(ours, {.sandbox = id}, {.limit = 1})));
  const auto last =
      must(run(control->snapshots().list(ours, {.sandbox = id}, {.cursor = first.next_cursor})));
  EXPECT_EQ(first.items.at(0).id, made[2]);
  EXPECT_EQ(last.items.at(0).id, made[0]);
  EXPECT_FALSE(last.next_cursor);
}

TEST_F(Checkpoints, ASandboxHasOnlySoMany) {
  const SandboxId id = create().sandbox;
  checkpoint(id);
  must(database().execute(
      "WITH RECURSIVE copies(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < ?) "
      "INSERT INTO snapshots SELECT tenant, 'snap_00000000-0000-4000-8000-' || (100000000000 + n), "
      "sandbox_id, kind, state, label, content_id, 1, 1, 1, '', '', 1, 1, 1, 1, 1, 1, n, 0 "
      "FROM snapshots, copies",
      {kMostCheckpoints - 2}));
  perform(id, kCheckpoint);
  EXPECT_THAT(run(sandboxes().submit(ours, id, {.kind = kCheckpoint}, {})),
              FailsWith(Code::kConflict, "1000 checkpoints"));
  perform(id, kSuspend);
}

}  // namespace
}  // namespace airlock::control
