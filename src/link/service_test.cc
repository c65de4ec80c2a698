#include <sys/socket.h>

#include <semaphore>

#include "link/session.h"
#include "link/test_rig.h"

namespace airlock::link {
namespace {

using testing::IsEmpty;
using testing::SizeIs;

Task<> carry(std::shared_ptr<Session> session) { co_await session->run(); }

struct LinkTest : testing::Test {
  ~LinkTest() override { loop.run(tasks.cancel_and_join()); }

  Result<std::unique_ptr<Channel>> connect(Call first, const Trust& trust = test_trust()) {
    return loop.run(open_channel(trust, node.address, std::move(first)));
  }

  // Null if the node hangs up.
  std::shared_ptr<Session> open(int64_t epoch = 1, uint32_t shard = 3) {
    auto channel = connect({.fence = {node.id, shard, epoch}});
    if (!channel) return nullptr;
    auto session = std::make_shared<Session>(*std::move(channel));
    tasks.spawn(carry(session));
    return session;
  }

  Result<> call(Session& session, Call asked) {
    const auto reply = loop.run(session.call(std::move(asked)));
    return reply ? reply->outcome() : fail(Code::kInternal, "hung up");
  }

  Loop loop;
  ServedNode node{loop, "node_a"};
  std::optional<std::optional<Reply>> early, late;
  TaskGroup tasks{loop.executor()};
};

TEST_F(LinkTest, ALaunchArrivesAsItWasSent) {
  const egress::Grant grant{.policy = egress::Policy{}};
  SandboxLaunch launch = new_launch(FromTemplate{{{.name = "web",
                                                   .layer = SnapshotId::random(),
                                                   .startup = {{"a", "", "\xff"}, {"b"}, {"c"}},
                                                   .grant = grant}}});
  launch.template_digest = "sha256:d";
  launch.grant = grant;
  launch.is_builder = true;
  must(call(*open(), Call::of(Verb::kCreate, launch)));
  ASSERT_THAT(node.fake.launches, SizeIs(1));
  EXPECT_EQ(Call::of(Verb::kCreate, node.fake.launches[0]), Call::of(Verb::kCreate, launch));
}

TEST(Calls, EachOriginAndEachKindOfCaptureSurvivesItsEncoding) {
  const SnapshotId snapshot = SnapshotId::random();
  for (const Call& call :
       {Call::of(Verb::kCreate, new_launch(FromSnapshot{snapshot, true})),
        Call::of(Verb::kCreate, new_launch(FromDisk{7})),
        Call::of({.id = snapshot, .like = SnapshotId::random(), .then_pause = true, .restores = 5}),
        Call::of({.id = snapshot, .disk_only = true, .replaces = true})}) {
    EXPECT_EQ(must(parse_call(must(encode(call)))), call);
  }
}

TEST_F(LinkTest, AnErrorKeepsItsCodeAndItsDetails) {
  node.fake.errors["create"] = {Code::kConflict, "no boot", {{"console", "panic"}}};
  const Result<> created = call(*open(), Call::of(Verb::kCreate, new_launch()));
  ASSERT_THAT(created, FailsWith(Code::kConflict, "no boot"));
  EXPECT_EQ(created.error().details, node.fake.errors["create"].details);
}

TEST_F(LinkTest, AVerbOfALaterVersionIsRefusedAndTheSessionGoesOn) {
  const auto session = open();
  EXPECT_THAT(call(*session, {.verb = static_cast<Verb>(999)}), FailsWith(Code::kUnsupported, "upgrade"));
  EXPECT_TRUE(call(*session, {.verb = Verb::kPing}));
}

TEST_F(LinkTest, OnlyTheClustersOwnCertificatesGetIn) {
  const Call hello{.fence = {node.id, 0, 1}};
  const Trust other = must(Trust::derive(std::string(32, 'o')));
  EXPECT_THAT(connect(hello, other), FailsWith(Code::kUnauthenticated, "not trusted"));
  EXPECT_FALSE(connect(hello, {other.server, must(http::TlsClient::unchecked())}));
  EXPECT_TRUE(connect(hello, must(Trust::derive(std::string(32, 'k')))));
}

TEST_F(LinkTest, ACallerThatWantsAnotherNodeIsHungUpOn) {
  EXPECT_FALSE(connect({.fence = {"node_b", 0, 1}}));
}

TEST_F(LinkTest, ANewEpochCutsOffTheOldOneOfItsShardForGood) {
  const auto old = open(1);
  const auto other_shards = open(1, 4);
  ASSERT_TRUE(open(2));
  EXPECT_FALSE(call(*old, Call::of(Verb::kCreate, new_launch())));
  EXPECT_FALSE(open(1));
  EXPECT_THAT(node.fake.launches, IsEmpty());
  EXPECT_TRUE(call(*other_shards, {.verb = Verb::kPing}));
}

TEST_F(LinkTest, ANodeFencesByTheEpochsThatItsRenewalBrings) {
  node.service->notice_epochs(std::array<int64_t, 4>{0, 0, 0, 5});
  EXPECT_FALSE(open(4));
  EXPECT_TRUE(open(5));
}

TEST_F(LinkTest, WithoutItsLeaseANodeDoesNothingAndAnswersNothing) {
  const auto session = open();
  node.has_lease = false;
  EXPECT_THAT(call(*session, Call::of(Verb::kCreate, new_launch())), FailsWith(Code::kInternal, "hung up"));
  EXPECT_FALSE(open());
  EXPECT_THAT(node.fake.launches, IsEmpty());
}

TEST_F(LinkTest, ACreateOfTheLastOwnerNeverEndsAfterTheNextHasListed) {
  node.fake.create_gate.shut();
  const auto old = open(1);
  tasks.spawn(store_in(early, old->call(Call::of(Verb::kCreate, new_launch()))));
  eventually(loop, [&] { return node.fake.create_gate.waiting() == 1; });
  EXPECT_THAT(loop.run(open(2)->call({.verb = Verb::kList})).value().lives, IsEmpty());
  node.fake.create_gate.open();
  linger(loop);
  EXPECT_THAT(node.fake.disks(), IsEmpty());
}

// As a real one that is fetching a snapshot, it cannot be cancelled at once.
struct BusyNode final : control::FakeNode {
  Task<Result<>> create(SandboxLaunch) override {
    has_begun = true;
    co_await workers.run([this] { may_end.acquire(); });
    co_return Result<>{};
  }

  bool has_begun = false;
  std::binary_semaphore may_end{0};
  Workers workers{1};
};

TEST_F(LinkTest, AListWaitsForACreateThatIsSlowToBeCancelled) {
  BusyNode busy;
  node.stop();
  node.start(&busy);
  const auto old = open(1);
  tasks.spawn(store_in(early, old->call(Call::of(Verb::kCreate, new_launch()))));
  eventually(loop, [&] { return busy.has_begun; });
  const auto next = open(2);
  tasks.spawn(store_in(late, next->call({.verb = Verb::kList})));
  linger(loop);
  EXPECT_FALSE(late);
  busy.may_end.release();
  eventually(loop, [&] { return late.has_value(); });
  node.stop();
}

TEST_F(LinkTest, ACaptureOutlivesItsSessionAndTheNextCallOnItsLifeWaitsForIt) {
  const SandboxLaunch launch = new_launch();
  const auto old = open();
  must(call(*old, Call::of(Verb::kCreate, launch)));
  node.fake.capture_gate.shut();
  tasks.spawn(store_in(early, old->call(Call::of({.sandbox = launch.sandbox, .then_pause = true}))));
  eventually(loop, [&] { return node.fake.capture_gate.waiting() == 1; });
  const auto next = open();
  tasks.spawn(store_in(late, next->call({.verb = Verb::kResume, .sandbox = launch.sandbox})));
  linger(loop);
  node.fake.capture_gate.open();
  eventually(loop, [&] { return late.has_value(); });
  EXPECT_THAT(node.fake.held.snapshots, SizeIs(1));
  EXPECT_FALSE(node.fake.guest(launch.sandbox.id).paused);
}

TEST_F(LinkTest, ARepeatedCreateMakesOneLife) {
  const Call create = Call::of(Verb::kCreate, new_launch());
  must(call(*open(), create));
  must(call(*open(), create));
  EXPECT_THAT(node.fake.launches, SizeIs(1));
}

TEST_F(LinkTest, ANodePromisesAllItsMemoryAndNoMore) {
  const auto session = open();
  SandboxLaunch builder = new_launch();
  builder.is_builder = true;
  builder.resources.memory_mib = 4096 - 1024;
  must(call(*session, Call::of(Verb::kCreate, builder)));
  SandboxLaunch launch = new_launch();
  launch.resources.memory_mib = 1025;
  EXPECT_THAT(call(*session, Call::of(Verb::kCreate, launch)), FailsWith(Code::kNoCapacity, "1025 MiB"));
  launch.resources.memory_mib = 1024;
  EXPECT_TRUE(call(*session, Call::of(Verb::kCreate, launch)));
}

TEST_F(LinkTest, AStreamCarriesBothWaysAndEndsWithItsEpoch) {
  const SandboxLaunch launch = new_launch();
  must(call(*open(), Call::of(Verb::kCreate, launch)));
  std::array<int, 2> ends{};
  ASSERT_EQ(::socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
  const auto guest = make_duplex(loop.executor(), Fd{ends[0]});
  node.fake.on_dial_port = [&](uint16_t) { return make_duplex(loop.executor(), Fd{ends[1]}); };
  must(loop.run(guest->write("hello")));  // So that it may come together with the reply.
  const auto stream = must(
      connect({.verb = Verb::kDialPort, .fence = {node.id, 3, 1}, .sandbox = launch.sandbox, .number = 80}));
  std::string buffer(16, '\0');
  EXPECT_EQ(buffer.substr(0, must(loop.run(stream->read_some(buffer)))), "hello");
  must(loop.run(stream->write("hi")));
  EXPECT_EQ(buffer.substr(0, must(loop.run(guest->read_some(buffer)))), "hi");
  ASSERT_TRUE(open(2));
  SystemClock clock;
  EXPECT_THAT(loop.run(with_deadline(clock, 20s, "read", stream->read_some(buffer))),
              FailsWith(Code::kUnavailable, ""));
}

TEST_F(LinkTest, AMessagePastTheLimitEndsTheConnectionBeforeItHasCome) {
  const auto channel = must(connect({.fence = {node.id, 0, 1}}));
  must(loop.run(channel->write(std::string_view{"\x00\x80\x00\x01", 4})));
  SystemClock clock;
  EXPECT_THAT(loop.run(with_deadline(clock, 20s, "read", channel->receive())),
              FailsWith(Code::kUnavailable, ""));
}

}  // namespace
}  // namespace airlock::link
