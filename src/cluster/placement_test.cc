#include "cluster/placement.h"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include "cluster/owners.h"

namespace airlock::cluster {
namespace {

struct PlacementTest : testing::Test {
  link::Abilities& add(const std::string& id, uint64_t promised_percent) {
    Member& member = members[id] = {.row = {.id = id}, .health = NodeHealth::kReady};
    return member.report.abilities.emplace(
        link::Abilities{.room = {102'400, 102'400, 1024 * promised_percent, 0}});
  }

  std::string choice() const {
    const Member* const chosen = choose_node(members, wish);
    return chosen == nullptr ? "none" : chosen->row.id;
  }

  Members members;
  Wish wish{.resources = kDefaultResources, .template_digest = "web"};
};

TEST_F(PlacementTest, TheEmptiestNodeWinsCountingWhatWasJustPlaced) {
  add("a", 50);
  add("b", 40);
  EXPECT_EQ(choice(), "b");
  members["b"].placed_memory_mib = int64_t{11} * 1024;
  EXPECT_EQ(choice(), "a");
}

TEST_F(PlacementTest, ANodeWithJustEnoughRoomWillDoAndOneWithLessWillNot) {
  NodeRoom& room = add("a", 99).room;
  room.promised_disk_mib = room.disk_mib - kDefaultResources.disk_mib;
  EXPECT_EQ(choice(), "a");
  ++room.promised_memory_mib;
  EXPECT_EQ(choice(), "none");
  --room.promised_memory_mib;
  ++room.promised_disk_mib;
  EXPECT_EQ(choice(), "none");
}

TEST_F(PlacementTest, ACachedTemplateAttractsUntilItsNodeIsMuchFuller) {
  add("a", 10);
  add("b", 20).cached_templates = {"web"};
  EXPECT_EQ(choice(), "b");
  add("b", 30).cached_templates = {"web"};
  EXPECT_EQ(choice(), "a");
}

TEST_F(PlacementTest, ASnapshotGoesHomeOrElseToANodeLikeThat) {
  add("home", 30).compatibility = "intel";
  add("alike", 20).compatibility = "intel";
  add("other", 0).compatibility = "amd";
  wish.snapshot_home = "home";
  EXPECT_EQ(choice(), "home");
  members["home"].row.mode = NodeMode::kCordoned;
  EXPECT_EQ(choice(), "alike");
  wish.incompatible = {"intel"};
  EXPECT_EQ(choice(), "other");
}

TEST_F(PlacementTest, ASilentNodeIsTheLastResortAndALostOneIsNone) {
  add("a", 0);
  add("b", 90);
  members["a"].health = NodeHealth::kSilent;
  EXPECT_EQ(choice(), "b");
  wish.passed_over = {"b"};
  EXPECT_EQ(choice(), "a");
  members["a"].row.is_lost = true;
  EXPECT_EQ(choice(), "none");
}

TEST(FairShare, GivesOutEveryShardAndNoReplicaTwoMoreThanAnother) {
  EXPECT_TRUE(rc::check([](const std::set<int64_t>& present) {
    RC_PRE(!present.empty());
    std::multiset<int> shares;
    int total = 0;
    for (const int64_t replica : present) total += *shares.insert(fair_share(present, replica));
    RC_ASSERT(total == store::kShards);
    RC_ASSERT(*shares.rbegin() - *shares.begin() <= 1);
  }));
}

}  // namespace
}  // namespace airlock::cluster
