#include <fcntl.h>
#include <rapidcheck.h>
#include <sched.h>
#include <sys/mount.h>

#include "control/test_rig.h"

namespace airlock::control {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using enum SandboxState;

using Keys = Rig;

TEST_F(Keys, NameTheirTenantAndAreStoredOnlyAsHashes) {
  const std::string secret = must(run(control->tenants().create_key(theirs)));
  EXPECT_EQ(must(run(control->tenants().authenticate(secret))), theirs);
  EXPECT_THAT(stored_bytes(), Not(HasSubstr(secret.substr(4))));
  for (const std::string& wrong : {std::string{}, secret + "0", "alk_" + std::string(64, '0')}) {
    EXPECT_THAT(run(control->tenants().authenticate(wrong)), FailsWith(Code::kUnauthenticated, "not valid"));
  }
}

TEST_F(Keys, ANewBootstrapKeyRetiresTheOldOneAndNoOther) {
  Tenants& tenants = control->tenants();
  const std::string issued = must(run(tenants.create_key(ours)));
  const std::string first = "alk_" + std::string(64, '1');
  const std::string second = "alk_" + std::string(64, '2');
  for (const std::string& secret : {first, second, second}) must(run(tenants.set_bootstrap_key(secret)));
  EXPECT_THAT(run(tenants.set_bootstrap_key("weak")), FailsWith(Code::kInvalid, "64 hex digits"));
  EXPECT_FALSE(run(tenants.authenticate(first)));
  EXPECT_EQ(must(run(tenants.authenticate(second))), ours);
  EXPECT_EQ(must(run(tenants.authenticate(issued))), ours);
}

using Lifecycle = Rig;

TEST_F(Lifecycle, ACreateIsReadableAtOnceAndEndsRunning) {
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

TEST_F(Lifecycle, AWaitThatRunsOutGivesTheOperationAsItStands) {
  node.create_gate.shut();
  const auto waited = begin(sandboxes().wait_for_operation(ours, create().id, 5s));
  advance(4s);
  EXPECT_FALSE(*waited);
  advance(1s);
  EXPECT_FALSE(must(waited->value()).finished());
}

TEST_F(Lifecycle, BadRequestsChangeNothing) {
  EXPECT_THAT(run(creating({.template_ref = "nope"})), FailsWith(Code::kInvalid, "there are: base:latest"));
  EXPECT_THAT(run(creating({.resources = {.vcpu = 0}})), FailsWith(Code::kInvalid, "resources.vcpu"));
  EXPECT_THAT(run(creating({}, key(""))), FailsWith(Code::kInvalid, "Idempotency-Key"));
  EXPECT_EQ(rows_in("sandboxes") + rows_in("operations") + rows_in("idempotency_keys"), 0);
}

TEST_F(Lifecycle, ACallerWhoLeavesAtAnyMomentLeavesAWholeSandboxOrNone) {
  for (int jobs = 0; jobs < 4; ++jobs) {
    calls.spawn(
        keep(std::make_shared<std::optional<Result<Operation>>>(), creating({}, key(std::to_string(jobs)))));
    for (int i = 0; i < jobs; ++i) EXPECT_FALSE(run(sandboxes().get_operation(ours, {})));
    loop.run(calls.cancel_and_join());
    settle();
    EXPECT_EQ(rows_in("sandboxes"), std::ssize(node.running));
  }
  EXPECT_THAT(node.running, Not(IsEmpty()));
}

TEST_F(Lifecycle, AVmThatNeverBootsFailsWithItsConsole) {
  node.create_error = Error{.message = "the guest did not boot", .details = {{"console", "Kernel panic"}}};
  const Operation operation = create();
  EXPECT_EQ(operation.state, OperationState::kFailed);
  EXPECT_EQ(operation.error, "the guest did not boot");
  EXPECT_EQ(get(operation.sandbox).failure, (SandboxFailure{"the guest did not boot", "Kernel panic"}));
}

TEST_F(Lifecycle, AVmThatDiesFailsWithItsConsoleAndKeepsItsDisk) {
  const Operation operation = create();
  node.end_vm(operation.sandbox, {.message = "killed", .details = {{"console", "last words"}}});
  EXPECT_EQ(settled(operation).state, OperationState::kSucceeded);
  EXPECT_EQ(get(operation.sandbox).state, kFailed);
  EXPECT_EQ(get(operation.sandbox).failure, (SandboxFailure{"killed", "last words"}));
  EXPECT_THAT(node.disks, ElementsAre(operation.sandbox));
  EXPECT_EQ(remove(operation.sandbox).state, OperationState::kSucceeded);
  EXPECT_THAT(node.disks, IsEmpty());
}

TEST_F(Lifecycle, ADeleteOutlivesItsSandboxAndReplays) {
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

TEST_F(Lifecycle, ADeleteCancelsAPendingCreate) {
  node.create_gate.shut();
  const Operation created = create();
  const auto waited = begin(sandboxes().wait_for_operation(ours, created.id, 1h));
  EXPECT_EQ(remove(created.sandbox).state, OperationState::kSucceeded);
  EXPECT_EQ(must(waited->value()).state, OperationState::kCanceled);
  EXPECT_EQ(node.create_gate.waiting(), 0U);
}

TEST_F(Lifecycle, ACreateThatEndsWhileADeleteIsBeingRecordedYieldsToIt) {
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

TEST_F(Lifecycle, ASecondDeleteJoinsTheFirst) {
  const SandboxId id = create().sandbox;
  node.destroy_gate.shut();
  const Operation first = remove(id);
  EXPECT_EQ(remove(id, key("k")), first);
  EXPECT_EQ(get(id).state, kDeleting);
  EXPECT_EQ(node.destroy_gate.waiting(), 1U);
}

TEST_F(Lifecycle, ADeleteThatFailsCanBeTriedAgain) {
  const SandboxId id = create().sandbox;
  node.destroy_error = Error{.message = "busy"};
  EXPECT_EQ(remove(id).error, "delete: busy");
  EXPECT_EQ(get(id).state, kFailed);
  node.destroy_error.reset();
  EXPECT_EQ(remove(id).state, OperationState::kSucceeded);
}

TEST_F(Lifecycle, AnOutcomeThatCannotBeRecordedIsTriedAgain) {
  const SandboxId id = create().sandbox;
  auto database = must(store::Database::open(options.database));
  must(database.run_script(
      "CREATE TRIGGER broken BEFORE UPDATE ON sandboxes BEGIN SELECT RAISE(FAIL, 'no'); END"));
  node.end_vm(id, {.message = "killed"});
  advance(1s);
  EXPECT_EQ(get(id).state, kRunning);
  must(database.run_script("DROP TRIGGER broken"));
  advance(1s);
  EXPECT_EQ(get(id).state, kFailed);
}

// The database is on a small file system that only this test can see.
struct SmallDisk : Rig {
  void SetUp() override {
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

  uint64_t reserved() const { return std::filesystem::file_size(dir / "airlock.db-reserve"); }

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

TEST_F(Lifecycle, AnotherTenantFindsNothingAndHasItsOwnKeys) {
  const Operation operation = create({}, key("k"));
  const auto missing = FailsWith(Code::kNotFound, "there is no");
  EXPECT_THAT(run(sandboxes().get(theirs, operation.sandbox)), missing);
  EXPECT_THAT(run(sandboxes().remove(theirs, operation.sandbox, {})), missing);
  EXPECT_THAT(run(sandboxes().get_operation(theirs, operation.id)), missing);
  EXPECT_THAT(sandboxes().find(theirs, operation.sandbox), missing);
  EXPECT_THAT(must(run(sandboxes().list(theirs, {}, {}))).items, IsEmpty());
  EXPECT_NE(must(run(sandboxes().create(theirs, {.template_ref = "base"}, key("k")))).id, operation.id);
}

TEST_F(Lifecycle, AKeyReplaysForADayAndThenItsRecordsAreSwept) {
  const Operation first = create({}, key("k"));
  remove(first.sandbox);
  restart();
  advance(24h - 1s);
  EXPECT_EQ(create({}, key("k")), first);
  EXPECT_THAT(run(creating({}, key("k", "other"))), FailsWith(Code::kKeyReused, "different request"));
  advance(1s);
  EXPECT_NE(create({}, key("k", "other")).id, first.id);
  advance(25h);
  EXPECT_EQ(rows_in("operations") + rows_in("idempotency_keys"), 0);
}

TEST_F(Lifecycle, IdleMeansThatNothingIsCreatingOrRunning) {
  const SandboxId first = create().sandbox;
  const SandboxId second = create().sandbox;
  calls.spawn(sandboxes().wait_until_idle());
  remove(first);
  EXPECT_EQ(calls.size(), 1U);
  node.end_vm(second, {});
  settle();
  EXPECT_EQ(calls.size(), 0U);
}

TEST_F(Lifecycle, AnyMixOfCreatesDeletesAndDeathsLeavesTheNodeAndTheRecordsAgreeing) {
  EXPECT_TRUE(rc::check([&] {
    std::vector<SandboxId> ids{must(run(creating())).sandbox};
    for (int step = 0; step < 6; ++step) {
      const SandboxId id = *rc::gen::elementOf(ids);
      switch (*rc::gen::resize(rc::kNominalSize, rc::gen::inRange(0, 5))) {
        case 0:
          ids.push_back(must(run(creating())).sandbox);
          break;
        case 1:
          calls.spawn(
              keep(std::make_shared<std::optional<Result<Operation>>>(), sandboxes().remove(ours, id, {})));
          break;
        case 2:
          node.end_vm(id, {});
          break;
        case 3:
          node.create_gate.shut();
          break;
        default:
          node.create_gate.open();
      }
    }
    node.create_gate.open();
    settle();
    const auto left = must(run(sandboxes().list(ours, {}, {}))).items;
    RC_ASSERT(left.size() == node.disks.size());
    for (const Sandbox& sandbox : left) {
      RC_ASSERT(sandbox.state == (node.running.contains(sandbox.id) ? kRunning : kFailed));
      RC_ASSERT(remove(sandbox.id).state == OperationState::kSucceeded);
    }
    RC_ASSERT(rows_in("operations WHERE completed_at IS NULL") == 0);
  }));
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

struct Restarts : Rig {
  // Keeps the database as it is at this moment, as if the server had been killed.
  void crash_and_start() {
    settle();
    const Path copy = dir / "crashed.db";
    std::filesystem::copy(options.database, copy);
    std::filesystem::copy(options.database.string() + "-wal", copy.string() + "-wal");
    const auto disks = node.disks;
    TearDown();
    control.reset();
    node.disks = disks;
    options.database = copy;
    start();
  }
};

TEST_F(Restarts, AShutdownStopsAllSandboxesAtOnceAndKeepsTheirDisks) {
  const std::vector ids{create().sandbox, create().sandbox};
  node.stop_gate.shut();
  const auto done = begin(control->shut_down());
  EXPECT_EQ(node.stop_gate.waiting(), 2U);
  EXPECT_EQ(get(ids[0]).state, kStopping);
  EXPECT_THAT(run(creating()), FailsWith(Code::kUnavailable, "shutting down"));
  node.stop_gate.open();
  settle();
  must(done->value());
  restart();
  for (const SandboxId id : ids) EXPECT_EQ(get(id).state, kStopped);
  EXPECT_EQ(node.disks.size(), 2U);
  EXPECT_EQ(remove(ids[0]).state, OperationState::kSucceeded);
}

TEST_F(Restarts, AShutdownGivesUpAPendingCreate) {
  node.create_gate.shut();
  const Operation operation = create();
  restart();
  EXPECT_THAT(settled(operation).error, HasSubstr("shutting down"));
  EXPECT_EQ(get(operation.sandbox).state, kFailed);
}

TEST_F(Restarts, AShutdownSaysWhenASandboxCouldNotBeStopped) {
  create();
  node.stop_error = Error{.message = "stuck"};
  EXPECT_THAT(run(control->shut_down()), FailsWith(Code::kInternal, "1 of the sandboxes"));
  control.reset();
}

TEST_F(Restarts, AfterACrashEachSandboxIsFailedOrGoneAndAnUnknownDiskIsKept) {
  const SandboxId running = create().sandbox;
  node.destroy_gate.shut();
  const Operation deleting = remove(create().sandbox);
  node.create_gate.shut();
  const Operation unborn = create();
  const SandboxId unknown = SandboxId::random();
  node.disks.insert(unknown);
  crash_and_start();

  EXPECT_EQ(settled(deleting).state, OperationState::kSucceeded);
  EXPECT_EQ(settled(unborn).state, OperationState::kFailed);
  EXPECT_EQ(get(unborn.sandbox).state, kFailed);
  EXPECT_EQ(get(running).failure.value().reason, "the server ended abruptly while the sandbox was running");
  EXPECT_THAT(node.disks, ::testing::UnorderedElementsAre(running, unknown));
}

}  // namespace
}  // namespace airlock::control
