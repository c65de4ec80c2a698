// Several stores on the same blobs.
#include <atomic>
#include <thread>

#include "snapshot/test_shared.h"

namespace airlock::snapshot {
namespace {

using testing::IsEmpty;
using testing::SizeIs;

constexpr uint64_t kGroupPages = kGroupBytes / kPageBytes;

struct SharedStore : testing::Test {
  // Runs `work` just before the first such step, as another process might.
  void before(Step wanted, std::string_view folder, std::function<void()> work) const {
    blobs->hook = [=, done = std::make_shared<std::atomic<bool>>()](Step step, std::string_view name) {
      if (step == wanted && name.starts_with(folder) && !done->exchange(true)) work();
      return Result<>{};
    };
  }

  const std::shared_ptr<MemoryBlobs> blobs = std::make_shared<MemoryBlobs>();
  Member one{blobs};
  Member two{blobs};
  const Model model = some_model(1);
};

TEST_F(SharedStore, KeepsWhatARemovedSnapshotNeededForTheGraceAndNoLonger) {
  const StoredSnapshot name = one.add(model);
  blobs->now += 24h;
  const auto reader = must(one.store.open(name));
  must(two.store.remove(name));
  blobs->now += kShared.grace - 1s;
  EXPECT_EQ(must(two.store.collect()), 0);
  EXPECT_EQ(must(read_model(*reader)), model);
  EXPECT_THAT(must(two.store.dependencies()).bases, SizeIs(1));

  blobs->now += 1s;
  EXPECT_GT(must(Member{blobs}.store.collect()), 0);
  EXPECT_THAT(blobs->kept, SizeIs(1));  // The key.
  EXPECT_THAT(must(two.store.dependencies()).bases, IsEmpty());
}

TEST_F(SharedStore, SparesThePacksOfASaveThatIsUnderWay) {
  before(Step::kPut, kManifests, [&] {
    blobs->now += kShared.grace - 1s;
    EXPECT_EQ(must(two.store.collect()), 0);
  });
  EXPECT_EQ(must(two.load(one.add(model))), model);
}

TEST_F(SharedStore, SparesPacksThatPassToANewSnapshotWhileEachCollectionLooks) {
  StoredSnapshot name = one.add(model);
  for (const Step step : {Step::kList, Step::kGet, Step::kList}) {
    blobs->now += 24h;
    before(step, kManifests, [&] { must(one.store.remove(std::exchange(name, one.add(model, name.id)))); });
    EXPECT_EQ(must(two.store.collect()), 0);
  }
  EXPECT_EQ(must(two.load(name)), model);
}

TEST_F(SharedStore, SeesThatAnotherHasStoredANameAgain) {
  const StoredSnapshot name = one.add(some_model(2));
  must(two.load(name));
  must(two.store.collect());
  must(one.store.remove(name));
  must(one.store.save(name, model.contents(), {}));
  blobs->now += 24h;
  EXPECT_GT(must(two.store.collect()), 0);
  EXPECT_EQ(must(two.load(name)), model);
}

TEST_F(SharedStore, InheritsAChangedByteOfAPackOnlyUntilThePackIsDeleted) {
  const StoredSnapshot first = one.add(model);
  const std::string pack = must(blobs->list(kPacks)).at(0);
  blobs->kept.at(pack).content.front() ^= 1;
  const StoredSnapshot second = one.add(model, first.id);
  EXPECT_THAT(two.load(second), FailsWith(Code::kInternal, pack));
  blobs->kept.erase(pack);
  EXPECT_EQ(must(two.load(one.add(model, second.id))), model);
}

TEST_F(SharedStore, NeverMixesTwoManifestsOfOneName) {
  const StoredSnapshot name = one.add({.device_state = noise(1, kMiB)});
  const Model next{.device_state = noise(2, 3 * kMiB)};
  int gets = 0;
  blobs->hook = [&](Step step, std::string_view blob) -> Result<> {
    if (step != Step::kGet || !blob.starts_with(kManifests) || ++gets != 2) return {};
    must(one.store.remove(name));
    must(one.store.save(name, next.contents(), {}));
    return {};
  };
  EXPECT_EQ(must(two.load(name)), next);
}

TEST_F(SharedStore, FailsASaveOrACollectionThatTakesTooLong) {
  must(one.store.remove(one.add(model)));
  blobs->now += 24h;
  Member slow{blobs, {.is_shared = true, .longest_save = 0s}};
  EXPECT_THAT(slow.store.save(new_name(), model.contents(), {}), FailsWith(Code::kTimeout, "took over"));
  EXPECT_THAT(slow.store.collect(), FailsWith(Code::kTimeout, "nothing was removed"));
  EXPECT_THAT(must(blobs->list(kPacks)), SizeIs(2));

  Member late{blobs, {.is_shared = true, .longest_save = 100ms}};
  before(Step::kStored, kManifests, [] { std::this_thread::sleep_for(101ms); });
  EXPECT_THAT(late.store.save(new_name(), {}, {}), FailsWith(Code::kTimeout, "took over"));
  EXPECT_THAT(must(one.store.list()), IsEmpty());
}

TEST_F(SharedStore, AgreesOnAKeyWhereverTwoFirstSavesMeet) {
  for (const auto& [step, folder] :
       {std::pair{Step::kList, kKeys}, {Step::kList, kManifests}, {Step::kPut, kKeys}}) {
    blobs->kept.clear();
    std::optional<StoredSnapshot> theirs;
    before(step, folder, [&] { theirs = two.add(model); });
    EXPECT_EQ(must(two.load(one.add(model))), model);
    EXPECT_EQ(must(one.load(theirs.value())), model);
  }
}

TEST_F(SharedStore, LeavesTheWinnersSnapshotWhenItsOwnPutOfThatNameFails) {
  const StoredSnapshot name = new_name();
  const Model losing = some_model(2);
  bool has_lost = false;
  blobs->hook = [&](Step step, std::string_view blob) -> Result<> {
    if (step != Step::kPut || !blob.starts_with(kManifests) || std::exchange(has_lost, true)) return {};
    must(two.store.save(name, model.contents(), {}));
    return fail(Code::kUnavailable, "no answer");
  };
  EXPECT_FALSE(one.store.save(name, losing.contents(), {}));
  EXPECT_EQ(must(one.load(name)), model);
}

TEST_F(SharedStore, LeavesThePacksOfAManifestThatMayStillArrive) {
  const StoredSnapshot name = new_name();
  decltype(blobs->kept)::node_type delayed;
  blobs->hook = [&](Step step, std::string_view blob) -> Result<> {
    if (step != Step::kStored || !blob.starts_with(kManifests)) return {};
    delayed = blobs->kept.extract(manifest_name(name));
    return fail(Code::kUnavailable, "no answer");
  };
  EXPECT_FALSE(one.store.save(name, model.contents(), {}));
  blobs->kept.insert(std::move(delayed));
  EXPECT_EQ(must(two.load(name)), model);
}

TEST_F(SharedStore, ReportsAnOutageAtAnyStepAsOneAndLosesNothing) {
  const StoredSnapshot name = one.add(model);
  const auto everything = [&]() -> Result<> {
    Member member{blobs};
    const StoredSnapshot next = new_name();
    TRY(member.store.save(next, model.contents(), name.id));
    TRY(const auto reader, member.store.open(next));
    EXPECT_THAT(reader->extents(Part::kMemory), SizeIs(1));
    TRY(read_model(*reader));
    TRY(member.store.remove(next));
    TRY(const Dependencies needed, member.store.dependencies());
    EXPECT_TRUE(needed.complete);
    blobs->now += 24h;
    TRY(member.store.collect());
    return {};
  };
  const auto at_first = blobs->kept;
  for (int steps = 0;; ++steps) {
    std::atomic<int> left = steps;
    blobs->kept = at_first;
    blobs->hook = [&](Step, std::string_view) -> Result<> {
      if (left-- != 0) return {};
      return Failure{Error{Code::kUnavailable, "away", {{"reason", "bucket_unreachable"}}}};
    };
    const auto done = everything();
    blobs->hook = nullptr;
    EXPECT_EQ(must(two.load(name)), model);
    if (left >= 0) break;
    ASSERT_THAT(done, FailsWith(Code::kUnavailable, "away")) << steps;
    EXPECT_THAT(done.error().details, SizeIs(1));
  }
}

TEST_F(SharedStore, WakesWithFewGetsOfLittleMoreThanItNeeds) {
  Model large{.memory = noisy_pages(1, 0, 96 * kWindowPages)};
  for (uint64_t group = 1; group <= 20; ++group) large.disk[group * kGroupPages] = noise(group);
  Member writer{blobs, {.most_threads = 1, .is_shared = true}};
  const StoredSnapshot first = writer.add(large);
  blobs->traffic = {};
  EXPECT_EQ(must(two.load(first)), large);
  EXPECT_EQ(blobs->traffic.gets,
            9);  // The key, the manifest, each part's lists, the disk, and 6 MiB in four.

  large.memory.erase(large.memory.find(16 * kWindowPages), large.memory.find(80 * kWindowPages));
  blobs->traffic = {};
  const StoredSnapshot second = two.add(large, first.id);
  EXPECT_LT(blobs->traffic.got_bytes, 16 * kKiB);
  EXPECT_EQ(blobs->traffic.sizes, 2);
  blobs->traffic = {};
  EXPECT_EQ(must(one.load(second)), large);
  EXPECT_LT(blobs->traffic.got_bytes, (large.memory.size() + large.disk.size()) * kPageBytes + 16 * kKiB);
}

TEST_F(SharedStore, ListsNextToNothingToSaveOpenOrRemoveAndAsksNoSizesToAddThemUp) {
  for (int i = 0; i < 10; ++i) must(one.store.save(new_name({std::to_string(i)}), {}, {}));
  blobs->traffic = {};
  const StoredSnapshot first = two.add(model);
  EXPECT_EQ(blobs->traffic.listed, 1);  // A key, to try the master key on before it makes another.
  blobs->hook = [](Step step, std::string_view) {
    EXPECT_NE(step, Step::kList);
    return Result<>{};
  };
  must(one.load(one.add(model, first.id)));
  must(one.store.remove(first));

  blobs->hook = nullptr;
  blobs->traffic = {};
  EXPECT_GT(must(one.store.stored_bytes()).at(default_tenant()), 4 * kWindowBytes);
  EXPECT_EQ(blobs->traffic.gets + blobs->traffic.sizes, 0);
}

}  // namespace
}  // namespace airlock::snapshot
