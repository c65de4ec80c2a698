// Which releases the pool fills its shelves with. tests/e2e has the VMs.
#include "node/pool.h"

#include "base/defer.h"
#include "base/test_support.h"

namespace airlock::node {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

Kind release(std::string digest, std::string tenant = "a", std::string name = "web") {
  return {.size = kLeastResources,
          .release = {{.tenant = {std::move(tenant)},
                       .digest = std::move(digest),
                       .image = {.name = std::move(name), .layer = SnapshotId::random()}}}};
}

struct PoolTest : ::testing::Test {
  PoolTest() { pool.fill({.name = "web", .resources = std::nullopt, .count = 1}); }
  ~PoolTest() override { loop.run(pool.close()); }

  // Fails for the release "broken". For any other it never ends, unless it is cancelled.
  Task<Starter::Started> make(SandboxRef, Kind kind) {
    if (kind.digest() == "broken") co_return fail(Code::kUnavailable, "failure {}", ++failures);
    const auto entry = under_way.insert(fmt::format("{} {}", kind.digest(), kind.size.vcpu));
    const Defer leave{[&] { under_way.erase(entry); }};
    co_await Notifier{}.wait();
    co_return nullptr;
  }

  const std::multiset<std::string>& refills() {
    loop.settle();
    return under_way;
  }

  Loop loop;
  ManualClock clock;
  std::multiset<std::string> under_way;
  int failures = 0;
  Pool pool{loop.executor(), clock, std::bind_front(&PoolTest::make, this)};
};

TEST_F(PoolTest, ATemplateHasAShelfForEachTenantThatUsesIt) {
  pool.note_created(release("other", "a", "other"));
  EXPECT_THAT(refills(), IsEmpty());
  pool.note_created(release("a's", "a"));
  pool.note_prepared(release("b's", "b"));
  EXPECT_THAT(refills(), ElementsAre("a's 1", "b's 1"));
}

TEST_F(PoolTest, ASizeThatWasOrderedWinsOverTheOneThatIsUsed) {
  pool.fill({.name = "big", .resources = kMostResources, .count = 1});
  pool.note_created(release("v1", "a", "big"));
  EXPECT_THAT(refills(), ElementsAre("v1 32"));
}

TEST_F(PoolTest, AShelfTurnsToANewReleaseAtOnceAndToAnOldOneOnlyIfNoOtherIsWanted) {
  const Kind old = release("v1");
  const Kind newest = release("v2");
  pool.note_prepared(old);
  EXPECT_THAT(refills(), ElementsAre("v1 1"));
  pool.note_prepared(newest);
  EXPECT_THAT(refills(), ElementsAre("v2 1"));
  for (const Kind& kind : {old, old, newest, old, old}) pool.note_created(kind);
  EXPECT_THAT(refills(), ElementsAre("v2 1"));
  pool.note_created(old);
  EXPECT_THAT(refills(), ElementsAre("v1 1"));
}

TEST_F(PoolTest, AShelfLetsGoOfAReleaseWhoseLayerIsRemoved) {
  const Kind kind = release("v1");
  pool.note_prepared(kind);
  pool.withdraw(SnapshotId::random());
  EXPECT_THAT(refills(), ElementsAre("v1 1"));
  pool.withdraw(kind.release.value().image.layer);
  EXPECT_THAT(refills(), IsEmpty());
}

TEST_F(PoolTest, AReleaseThatFailsToStartIsTriedAgainOnlyAtTheNextCreate) {
  const Kind kind = release("broken");
  pool.note_created(kind);
  loop.settle();
  clock.advance(1h);
  loop.settle();
  EXPECT_EQ(failures, 1);
  pool.note_created(kind);
  loop.settle();
  EXPECT_EQ(failures, 2);
}

TEST(Kind, IsNotThatOfAnotherTenantWhoNamesTheSameRelease) {
  const Kind ours = release("v1");
  Kind theirs = ours;
  theirs.release.value().image.name = "renamed";
  EXPECT_TRUE(theirs == ours);
  theirs.release.value().tenant = {"b"};
  EXPECT_FALSE(theirs == ours);
}

}  // namespace
}  // namespace airlock::node
