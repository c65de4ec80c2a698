#include <rapidcheck.h>

#include "control/templates/eviction.h"
#include "control/templates/test_rig.h"
#include "store/housekeeping.h"

namespace airlock::control {
namespace {

using store::StockId;
using store::StockItem;

struct Collecting : BuildRig {
  Collecting() {
    options.builds.cache_bytes = 0;
    options.admission.wait = 1h;
  }

  // For so many notes, releases and layers.
  void set_budget(uint64_t items) {
    options.builds.cache_bytes = items * kLeastCharge;
    restart();
  }

  // How many snapshots are left, after a round.
  size_t collect() {
    advance(1min);
    settle();
    return node.held.snapshots.size();
  }

  void delete_template() { must(run(templates().remove(ours, "app"))); }

  void use_image(const char* name) {
    clock.advance(1s);
    remove(create_from(image(name)).sandbox);
    collect();
  }

  // As a build has it.
  StepCache& cache() {
    if (engine.cache == nullptr) ended(begin_build("probe", steps({"fail"})));
    return *engine.cache;
  }
};

TEST_F(Collecting, ATagKeepsItsReleaseAndItsLayerAlone) {
  const std::string digest = build("app", steps({"a", "b", "c"}));
  EXPECT_EQ(collect(), 1U);
  EXPECT_EQ(create({.template_ref = "app"}).state, OperationState::kSucceeded);
  remove(all().at(0).id);
  must(run(templates().untag(ours, "app", {"latest"})));
  EXPECT_EQ(collect(), 0U);
  EXPECT_EQ(digest_of("app@" + digest), "");
  EXPECT_EQ(rows_in("layers") + rows_in("releases") + rows_in("build_steps") + rows_in("template_releases"),
            0);
}

TEST_F(Collecting, ASandboxInAnyStateKeepsItsRelease) {
  using enum SandboxState;
  for (const SandboxState state : {kRunning, kPaused, kSuspended, kStopped, kFailed}) {
    SCOPED_TRACE(name_of(state));
    const std::string digest = build("app", steps({"a"}));
    const SandboxId id = create_in(state, {.template_ref = "app"});
    delete_template();
    collect();
    EXPECT_TRUE(node.held.snapshots.contains(
        {ours, must(run(templates().find_release(ours, digest))).release->layer}));
    remove(id);
    EXPECT_EQ(collect(), 0U);
  }
}

TEST_F(Collecting, ACheckpointKeepsItsRelease) {
  build("app", steps({"a"}));
  const SandboxId id = create({.template_ref = "app"}).sandbox;
  const SnapshotId checkpoint = perform(id, OperationKind::kCheckpoint).snapshot.value();
  remove(id);
  delete_template();
  EXPECT_EQ(collect(), 2U);
  must(run(control->snapshots().remove(ours, checkpoint)));
  EXPECT_EQ(collect(), 0U);
}

TEST_F(Collecting, ACreateThatWaitsForRoomKeepsItsRelease) {
  node.machine.memory_mib = 512;
  restart();
  build("app", steps({"a"}));
  const SandboxId other = create().sandbox;
  const auto waiting = begin(creating({.template_ref = "app"}));
  delete_template();
  EXPECT_EQ(collect(), 1U);
  remove(other);
  EXPECT_EQ(settled(must(waiting->value())).state, OperationState::kSucceeded);
  EXPECT_EQ(collect(), 1U);
}

// The round begins after the query that finds each, and before its caller resumes.
TEST_F(Collecting, WhatHasJustBeenFoundIsNotChosen) {
  const std::string digest = build("app", steps({"a"}));
  const auto race_with_a_round = [&]<typename T>(std::shared_ptr<const void> last_hold,
                                                 Task<Result<T>> find) {
    collect();
    last_hold.reset();
    std::optional<Result<T>> found;
    with_the_store_held_up([&] {
      calls.spawn(store_in(found, std::move(find)));
      clock.advance(1min);
    });
    EXPECT_EQ(collect(), 1U);
    return must(std::move(found).value());
  };
  auto release = must(run(templates().resolve(ours, "app"))).release;
  must(run(templates().untag(ours, "app", {"latest"})));
  release = race_with_a_round(std::move(release), templates().resolve(ours, "app@" + digest)).release;
  release = race_with_a_round(std::move(release), templates().find_release(ours, digest)).release;
  EXPECT_NE(race_with_a_round(std::move(release), cache().find(ours, sha256("a"))), nullptr);
}

TEST_F(Collecting, ABuildKeepsItsLatestDiskAndTheTemplateThatItComesFrom) {
  build("app", steps({"a"}));
  engine.gates["finalize"].shut();
  const Build child = begin_build("child", steps({"b", "c"}, "app"));
  delete_template();
  EXPECT_EQ(collect(), 2U);
  engine.gates["finalize"].open();
  ended(child);
  EXPECT_EQ(collect(), 1U);
}

TEST_F(Collecting, AnImageLastsUntilItsFirstSandboxIsRecordedWhateverTheBudget) {
  const Operation operation = create_from(image("python"));
  EXPECT_EQ(collect(), 1U);
  remove(operation.sandbox);
  EXPECT_EQ(collect(), 0U);
  EXPECT_EQ(rows_in("images"), 0);
}

TEST_F(Collecting, TheLeastRecentlyUsedImageGoesFirstAcrossARestart) {
  set_budget(4);  // Two images, each a release and a layer.
  for (const char* name : {"a", "b", "a"}) use_image(name);
  restart();
  EXPECT_EQ(engine.orders.size(), 2U);
  for (const char* name : {"c", "a"}) use_image(name);
  EXPECT_EQ(engine.orders.size(), 3U);
  use_image("b");
  EXPECT_EQ(engine.orders.size(), 4U);
  EXPECT_EQ(collect(), 2U);
}

TEST_F(Collecting, AStepOutlastsThoseThatCameFromIt) {
  set_budget(2);
  ended(begin_build("app", steps({"a", "fail"})));
  clock.advance(1s);
  ended(begin_build("app", steps({"a", "b", "c", "fail"})));
  EXPECT_EQ(collect(), 2U);
  EXPECT_FALSE(node.held.snapshots.contains({ours, node.captures.at(2).id}));
}

TEST_F(Collecting, WhatNothingLeadsToGoesThoughThereIsRoom) {
  set_budget(100);
  Recipe recipe = steps({"a"});
  build("app", recipe);
  recipe.force = true;
  build("app", recipe);
  EXPECT_EQ(collect(), 2U);
  delete_template();
  EXPECT_EQ(collect(), 1U) << "the step stays";
  EXPECT_EQ(rows_in("releases"), 0);
}

TEST_F(Collecting, NotesAreEachTenantsAndGoLikeTheRest) {
  set_budget(2);
  for (const char* key : {"a", "b", "c"}) {
    clock.advance(1s);
    must(run(cache().put_note(ours, key, std::string{"x\0y", 3})));
  }
  clock.advance(1s);
  EXPECT_EQ(must(run(cache().find_note(ours, "a"))), std::string("x\0y", 3));
  EXPECT_EQ(must(run(cache().find_note(theirs, "a"))), std::nullopt);
  collect();
  EXPECT_TRUE(must(run(cache().find_note(ours, "a"))));
  EXPECT_FALSE(must(run(cache().find_note(ours, "b"))));
  EXPECT_THAT(run(cache().put_note(ours, "d", std::string(StepCache::kLongestNote + 1, 'x'))),
              FailsWith(Code::kTooLarge, "notes"));
}

TEST_F(Collecting, ACrashAtAnyMomentOfACaptureLeaksNothing) {
  set_budget(100);
  for (const int moment : {0, 1}) {
    node.moments_until_stall = moment;
    begin_build("app", steps({"a"}));
    EXPECT_EQ(collect(), static_cast<size_t>(moment)) << "a capture under way was removed";
    auto db = database();
    EXPECT_THAT(must(store::all_snapshot_contents(db)),
                ::testing::Contains(StoredSnapshot{ours, node.captures.back().id}));
    crash_and_start();
    EXPECT_EQ(node.held.snapshots.size() + rows_in("layers"), 0U);
  }
}

TEST_F(Collecting, ALayerThatCannotBeRemovedIsTriedAgainAndIsNeverUsed) {
  build("app", steps({"a"}));
  node.errors["remove_snapshot"] = {.message = "broken"};
  delete_template();
  EXPECT_EQ(collect(), 1U);
  build("app", steps({"a"}));
  EXPECT_EQ(collect(), 2U);
  node.errors.clear();
  crash_and_start();
  EXPECT_EQ(node.held.snapshots.size(), 1U);
}

TEST(Eviction, TakesNothingThatIsWantedAndNoMoreThanItMust) {
  EXPECT_TRUE(rc::check([] {
    std::vector<StockItem> stock;
    std::set<StockId> pinned;
    std::set<StockId> wanted;
    for (int count = *rc::gen::inRange(0, 12); count > 0; --count) {
      const auto at = [] { return Time{Duration{*rc::gen::inRange(0, 5)}}; };
      const StockId layer{StockId::Kind::kLayer, {"t"}, fmt::format("l{}", count)};
      const StockId release{StockId::Kind::kRelease, {"t"}, fmt::format("r{}", count)};
      const int why = *rc::gen::inRange(0, 6);
      stock.push_back(
          {.id = layer, .used_at = at(), .stored_bytes = *rc::gen::inRange<uint64_t>(0, 9 * kMiB)});
      stock.push_back({.id = release, .used_at = at(), .layer = layer.name, .is_needed = why == 0});
      if (why == 1 || why == 2) pinned.insert(why == 1 ? release : layer);
      if (why <= 2) wanted.insert(layer);
      if (why <= 1) wanted.insert(release);
    }
    const uint64_t budget = *rc::gen::inRange<uint64_t>(0, 40 * kMiB);
    const auto victims = choose_victims(stock, pinned, budget);
    uint64_t left = 0;
    uint64_t last = 0;
    for (const StockItem& item : stock) {
      const bool goes = std::ranges::count(victims, item.id) > 0;
      RC_ASSERT(!(goes && wanted.contains(item.id)));
      if (!goes && !wanted.contains(item.id)) left += std::max(item.stored_bytes, kLeastCharge);
      if (goes && item.id == victims.back()) last = std::max(item.stored_bytes, kLeastCharge);
    }
    RC_ASSERT(left <= budget);
    RC_ASSERT(victims.empty() || left + last > budget);
  }));
}

}  // namespace
}  // namespace airlock::control
