#include "cluster/remote_nodes.h"

#include "cluster/test_rig.h"
#include "store/sandboxes.h"
#include "store/tenants.h"

namespace airlock::cluster {
namespace {

using link::eventually;
using link::linger;
using link::new_launch;
using testing::IsEmpty;
using testing::SizeIs;

// Its sleeps are real, and its time is the test's to move.
struct StillClock final : Clock {
  Time now() const override { return time; }
  Task<> sleep(Duration duration) override { return real.sleep(duration); }

  SystemClock real;
  Time time = real.now();
};

// Node a is the only open one at first.
struct RemoteNodesTest : RosterTest {
  void SetUp() override {
    RosterTest::SetUp();
    if (IsSkipped()) return;
    join("a", a.address.text(), "intel");
    join("b", b.address.text(), "amd");
    open_only("a");
    take_over();
    nodes->end_takeover();
    store::Database db = schema->connect();
    must(store::ensure_tenant(db, default_tenant(), {}));
    must(store::insert_sandbox(
        db, {.id = first.id, .tenant = default_tenant(), .state = SandboxState::kRunning}, {}));
    b.fake.held.snapshots[{default_tenant(), snapshot.id}] =
        a.fake.held.snapshots[{default_tenant(), snapshot.id}] = {};
  }
  void TearDown() override { crash(); }

  void open_only(const std::string& id) {
    for (const char* each : {"a", "b"})
      must(loop.run(roster->set_mode(each, each == id ? NodeMode::kOpen : NodeMode::kCordoned)));
  }

  void crash() {
    if (!nodes) return;
    shard_store->retire();
    nodes->close();
    loop.run(tasks.join());
    loop.run(nodes->join());
  }

  store::Tenure next_tenure() {
    store::Database db = schema->connect();
    const store::ShardRow row = must(store::read_shards(db)).at(store::shard_of(default_tenant()));
    EXPECT_TRUE(must(store::hand_shard(db, row, 1, "")));
    return {row.shard, row.epoch + 1};
  }

  void take_over() {
    crash();
    const store::Tenure tenure = next_tenure();
    shard_store = must(loop.run(store::Store::connect(schema->url(), tenure)));
    nodes.emplace(loop.executor(), *shard_store, tenure, *roster, link::test_trust(), still_clock, 0s);
    must(loop.run(nodes->begin_takeover()));
  }

  Result<> create(SandboxRef ref, Origin origin = FromTemplate{}) {
    return loop.run(nodes->create(new_launch(std::move(origin), ref)));
  }
  int64_t rows() { return must(schema->connect().query("SELECT count(*) FROM lives"))[0][0].integer(); }

  // Node a is the only one left, and its session breaks while it verifies the snapshot.
  void break_off_a_verification() {
    give_up("b");
    a.fake.capture_gate.shut();
    tasks.spawn(store_in(outcome, nodes->verify_snapshot({default_tenant(), snapshot.id})));
    eventually(loop, [&] { return a.fake.capture_gate.waiting() == 1; });
    a.service->cut_sessions();
    a.fake.capture_gate.open();
    linger(loop);
  }

  StillClock still_clock;
  link::ServedNode a{loop, "a"};
  link::ServedNode b{loop, "b"};
  const SandboxRef first{SandboxId::random(), 1};
  const SandboxRef second{first.id, 2};
  const FromSnapshot snapshot{SnapshotId::random()};
  std::unique_ptr<store::Store> shard_store;
  std::optional<RemoteNodes> nodes;
  std::optional<Result<>> outcome;
  TaskGroup tasks{loop.executor()};
};

TEST_F(RemoteNodesTest, ALifeHasARowFromBeforeItIsMadeUntilAfterItIsDestroyed) {
  a.fake.create_gate.shut();
  tasks.spawn(store_in(outcome, nodes->create(new_launch(FromTemplate{}, first))));
  eventually(loop, [&] { return a.fake.create_gate.waiting() == 1; });
  EXPECT_EQ(rows(), 1);
  a.fake.create_gate.open();
  loop.run(tasks.join());
  must(loop.run(nodes->destroy(first)));
  EXPECT_EQ(rows(), 0);
  EXPECT_THAT(a.fake.disks(), IsEmpty());
}

TEST_F(RemoteNodesTest, AnOwnerThatHasBeenReplacedMakesNothing) {
  next_tenure();
  EXPECT_FALSE(create(first));
  EXPECT_THAT(a.fake.launches, IsEmpty());
}

TEST_F(RemoteNodesTest, BesideAVmAnotherIsMadeOnlyOnTheSameNode) {
  must(create(first));
  open_only("b");
  must(create(second, snapshot));
  EXPECT_THAT(a.fake.running(), SizeIs(2));
  EXPECT_THAT(b.fake.launches, IsEmpty());
}

TEST_F(RemoteNodesTest, AWakeThatTheLastOwnerBeganOnASilentNodeIsNotMadeAgainUntilThatIsLost) {
  must(create(second, snapshot));
  a.stop();
  open_only("b");
  take_over();
  must(loop.run(nodes->destroy(second)));  // As a supervisor does with a life that it never recorded.
  nodes->end_takeover();
  tasks.spawn(store_in(outcome, nodes->create(new_launch(snapshot, second))));
  linger(loop);
  EXPECT_THAT(b.fake.launches, IsEmpty());

  give_up("a");
  loop.run(tasks.join());
  EXPECT_THAT(b.fake.running(), SizeIs(1));
  a.start();
  join("a", a.address.text());
  eventually(loop, [&] { return a.fake.disks().empty() && rows() == 1; });
}

TEST_F(RemoteNodesTest, ACreateWhoseReplyIsLostIsMadeOnce) {
  a.fake.moments_until_stall = 1;  // Just after its effect.
  tasks.spawn(store_in(outcome, nodes->create(new_launch(FromTemplate{}, first))));
  eventually(loop, [&] { return a.fake.stall.waiting() == 1; });
  a.stop();
  a.fake.stall.open();
  a.start();
  loop.run(tasks.join());
  EXPECT_TRUE(outcome.value());
  EXPECT_THAT(a.fake.launches, SizeIs(1));
}

TEST_F(RemoteNodesTest, ACancelledCreateLeavesNothingEvenIfTheNodeHadMadeIt) {
  a.fake.moments_until_stall = 1;
  tasks.spawn(store_in(outcome, nodes->create(new_launch(FromTemplate{}, first))));
  eventually(loop, [&] { return a.fake.stall.waiting() == 1; });
  loop.run(tasks.cancel_and_join());
  a.fake.stall.open();
  eventually(loop, [&] { return a.fake.disks().empty() && rows() == 0; });
}

TEST_F(RemoteNodesTest, ANodesNewServerIsToldHowEachVmShouldBeBeforeAnythingElse) {
  must(create(first));
  const egress::Grant grant{.policy = egress::Policy{}};
  must(loop.run(nodes->set_grant(first, grant)));
  must(loop.run(nodes->pause(first)));
  a.stop();
  a.fake.guest(first.id).paused = false;
  a.fake.held.gateways.at(first).grant = {};
  a.start();
  must(loop.run(nodes->capture({.sandbox = first, .tenant = default_tenant(), .id = SnapshotId::random()})));
  EXPECT_TRUE(a.fake.guest(first.id).paused);
  EXPECT_EQ(a.fake.grant(first.id), grant);
}

TEST_F(RemoteNodesTest, ASuspendThatFailsAtItsSecondTryLeavesTheVmRunning) {
  must(create(first));
  a.fake.moments_until_stall = 1;
  std::optional<Result<SnapshotSize>> captured;
  tasks.spawn(
      store_in(captured, nodes->capture({.sandbox = first, .id = SnapshotId::random(), .then_pause = true})));
  eventually(loop, [&] { return a.fake.stall.waiting() == 1; });
  a.service->cut_sessions();
  a.fake.errors["capture"] = {.message = "no bucket"};
  a.fake.stall.open();
  loop.run(tasks.join());
  EXPECT_THAT(captured.value(), FailsWith(Code::kInternal, "no bucket"));
  EXPECT_TRUE(a.fake.captures.back().replaces);
  EXPECT_FALSE(a.fake.guest(first.id).paused);
}

TEST_F(RemoteNodesTest, ACaptureOnANodeThatIsLostMeanwhileIsNeverReportedAsDone) {
  must(create(first));
  a.fake.capture_gate.shut();
  std::optional<Result<SnapshotSize>> captured;
  tasks.spawn(store_in(captured, nodes->capture({.sandbox = first, .id = SnapshotId::random()})));
  eventually(loop, [&] { return a.fake.capture_gate.waiting() == 1; });
  give_up("a");
  a.fake.capture_gate.open();
  loop.run(tasks.join());
  EXPECT_THAT(captured.value(), FailsWith(Code::kUnavailable, "lost"));
  EXPECT_THAT(loop.run(nodes->wait_for_exit(first)).message, testing::HasSubstr("lost"));
  EXPECT_THAT(create(second, FromDisk{1}), FailsWith(Code::kConflict, "roll back"));
}

TEST_F(RemoteNodesTest, ATakeoverDoesNotWaitForASilentNodeWhichHearsOfItLater) {
  must(create(first));
  a.stop();
  a.fake.guest(first.id).paused = true;
  take_over();
  EXPECT_TRUE(must(loop.run(nodes->list())).at(0).has_vm);
  const egress::Grant grant{.policy = egress::Policy{}};
  must(loop.run(nodes->set_grant(first, grant)));
  must(loop.run(nodes->resume(first)));
  nodes->end_takeover();
  a.start();
  eventually(loop, [&] { return !a.fake.guest(first.id).paused && a.fake.grant(first.id) == grant; });
}

TEST_F(RemoteNodesTest, ACreateThatTheLastOwnerBeganOnASilentNodeIsRepeatedThere) {
  must(create(first));
  must(schema->connect().run_script("UPDATE sandboxes SET state = 'creating'"));
  a.stop();
  open_only("b");
  take_over();
  EXPECT_THAT(must(loop.run(nodes->list())), IsEmpty());
  nodes->end_takeover();
  a.start();
  must(create(first));
  EXPECT_THAT(a.fake.launches, SizeIs(1));
  EXPECT_THAT(b.fake.launches, IsEmpty());
  EXPECT_THAT(must(loop.run(nodes->list())), SizeIs(1));
}

TEST_F(RemoteNodesTest, TheNextOwnerDestroysALifeThatHasNoSandbox) {
  must(create({SandboxId::random()}));
  must(create(first));
  take_over();
  eventually(loop, [&] { return a.fake.disks() == std::vector{first.id}; });
}

TEST_F(RemoteNodesTest, ANodeThatIsFullOrCannotLoadTheSnapshotIsPassedOver) {
  must(loop.run(roster->set_mode("b", NodeMode::kOpen)));
  a.fake.errors["create"] = b.fake.errors["create"] = {.code = Code::kConflict, .message = "another CPU"};
  EXPECT_THAT(create(first, snapshot), FailsWith(Code::kConflict, "another CPU"));
  EXPECT_EQ(a.fake.launches.size() + b.fake.launches.size(), 2);
  a.fake.errors["create"] = {.code = Code::kNoCapacity, .message = "full"};
  b.fake.errors.clear();
  for (int count = 0; count < 3; ++count) must(create({SandboxId::random()}));
  EXPECT_THAT(b.fake.running(), SizeIs(3));
}

TEST_F(RemoteNodesTest, ACallForAnyNodeOutlastsABrokenSessionHoweverLittlePatienceWasLeft) {
  break_off_a_verification();
  eventually(loop, [&] { return !loop.run(roster->refresh()) || outcome; });
  EXPECT_TRUE(outcome.value());
}

TEST_F(RemoteNodesTest, AfterABrokenSessionItWaitsForANodeForAThirdOfALease) {
  break_off_a_verification();
  give_up("a");
  still_clock.time += roster->lease() / 3 - 1s;
  must(loop.run(roster->refresh()));
  linger(loop);
  EXPECT_FALSE(outcome);
  still_clock.time += 1s;
  eventually(loop, [&] { return !loop.run(roster->refresh()) || outcome; });
  EXPECT_THAT(outcome.value(), FailsWith(Code::kUnavailable, "no node answers"));
}

}  // namespace
}  // namespace airlock::cluster
