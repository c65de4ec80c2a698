// Crashes, full disks, and collection beside other work.
#include <atomic>
#include <thread>

#include "snapshot/test_rig.h"

namespace airlock::snapshot {
namespace {

using testing::IsEmpty;

constexpr Tuning kSerial{.pack_bytes = kTiny.pack_bytes, .most_threads = 1};

// Lets `left` writes through and fails the next. After a crash all later ones fail too.
Hook failing_after(int left, Code code, bool is_crash) {
  return [=](Step step, std::string_view) mutable -> Result<> {
    if (step == Step::kGet || step == Step::kList) return {};
    const int turn = left--;
    if (turn == 0 || (is_crash && turn < 0)) return fail(code, "injected");
    return {};
  };
}

TEST(SnapshotCrash, AtAnyWriteOfASaveLeavesItWholeOrAbsentAndHarmsNoOther) {
  const Model old = some_model(1, 1);
  Model model = old;
  overwrite(model.memory, noisy_pages(9, 32, 6 * kWindowPages));
  for (const bool is_first : {true, false}) {
    int writes = 0;
    for (bool saved = false; !saved; ++writes) {
      Rig rig{kSerial};
      const StoredSnapshot earlier = is_first ? new_name() : rig.add(old);
      const auto packs = rig.files(kPacks);
      const StoredSnapshot name = new_name();
      rig.hook = failing_after(writes, Code::kInternal, true);
      saved = rig.save(name, model, earlier.id).has_value();

      rig.hook = nullptr;
      rig.reopen();
      must(rig.store->collect());
      if (const auto loaded = rig.load(name); loaded || saved) {
        EXPECT_EQ(must(loaded), model);
      } else {
        EXPECT_EQ(loaded.error().code, Code::kNotFound);
        EXPECT_EQ(rig.files(kPacks), packs);
        EXPECT_TRUE(rig.save(name, model, earlier.id));
      }
      if (!is_first) EXPECT_EQ(must(rig.load(earlier)), old);
    }
    EXPECT_GT(writes, 6);
  }
}

TEST(SnapshotCrash, AtAnyWriteOfARemovalOrACollectionIsFinishedByTheNext) {
  const Model kept = some_model(1, 1);
  const Model dropped = some_model(2, 1);
  int writes = 0;
  for (bool finished = false; !finished; ++writes) {
    Rig rig{kSerial};
    const StoredSnapshot keeper = rig.add(kept);
    const auto files = rig.files();
    const StoredSnapshot name = rig.add(dropped);
    rig.hook = failing_after(writes, Code::kInternal, true);
    finished = rig.store->remove(name) && rig.store->collect();

    rig.hook = nullptr;
    rig.reopen();
    must(rig.store->remove(name));
    must(rig.store->collect());
    EXPECT_EQ(rig.files(), files);
    EXPECT_EQ(must(rig.load(keeper)), kept);
  }
  EXPECT_EQ(writes, uses_bucket() ? 10 : 4);  // A tombstone and a probe each take three.
}

TEST(SnapshotFullDisk, AtAnyWriteFailsTheSaveAndLeavesNothing) {
  Rig rig{kSerial};
  const Model old = some_model(1, 1);
  const StoredSnapshot earlier = rig.add(old);
  const auto files = rig.files();
  Model model = old;
  overwrite(model.memory, noisy_pages(9, 32, 6 * kWindowPages));
  const StoredSnapshot name = new_name();
  int writes = 0;
  for (;; ++writes) {
    rig.hook = failing_after(writes, Code::kNoSpace, false);
    const auto saved = rig.save(name, model, earlier.id);
    if (saved) break;
    ASSERT_THAT(saved, FailsWith(Code::kNoSpace, name.id.text()));
    rig.let_grace_pass();
    ASSERT_EQ(rig.files(), files);
  }
  EXPECT_EQ(writes, 6);
  EXPECT_EQ(must(rig.load(earlier)), old);
  EXPECT_EQ(must(rig.load(name)), model);
}

TEST(SnapshotFullDisk, StopsEveryThreadOfASaveAndLeavesNothing) {
  Rig rig{kTiny};
  std::atomic<int> puts = 0;
  rig.hook = [&](Step step, std::string_view) -> Result<> {
    if (step == Step::kPut && ++puts > 4) return fail(Code::kNoSpace, "full");
    return {};
  };
  EXPECT_THAT(rig.save(new_name(), {.disk = noisy_pages(1, 0, 48 * kWindowPages)}),
              FailsWith(Code::kNoSpace, "full"));
  EXPECT_EQ(rig.files(), rig.files(kKeys));
}

TEST(SnapshotCollection, SparesWhatAnOpenReaderNeedsUntilItIsDropped) {
  Rig rig{{}, 1h};
  const Model model = some_model(1);
  const StoredSnapshot name = rig.add(model);
  auto reader = must(rig.store->open(name));
  must(rig.store->remove(name));
  EXPECT_EQ(must(rig.store->collect()), 0);
  EXPECT_EQ(must(read_model(*reader)), model);

  reader.reset();
  rig.tuning.grace = 0s;
  if (uses_bucket()) rig.reopen();
  const uint64_t bytes = rig.bytes(kPacks);
  EXPECT_EQ(must(rig.store->collect()), bytes);
  EXPECT_THAT(rig.files(kPacks), IsEmpty());
}

TEST(SnapshotCollection, InTheMiddleOfASaveSparesItsNewAndReusedPacks) {
  const Rig rig{kSerial, 1h};
  Model model = some_model(1);
  const StoredSnapshot earlier = rig.add(model);
  overwrite(model.memory, noisy_pages(9, 32, 8 * kWindowPages));
  Contents contents = model.contents();
  contents.memory.read = [&, read = contents.memory.read](uint64_t offset, std::span<char> buffer) {
    must(rig.store->remove(earlier));
    must(rig.store->collect());
    return read(offset, buffer);
  };
  const StoredSnapshot name = new_name();
  must(rig.store->save(name, contents, earlier.id));
  EXPECT_EQ(must(rig.load(name)), model);
}

TEST(SnapshotCollection, SparesASaveThatBeginsAndEndsWithinIt) {
  Rig rig{{}, 1h};
  const Model model = some_model(1);
  std::optional<StoredSnapshot> name;
  rig.hook = [&](Step step, std::string_view prefix) -> Result<> {
    if (step == Step::kList && prefix == kPacks) name = rig.add(model);
    return {};
  };
  EXPECT_EQ(must(rig.store->collect()), 0);
  EXPECT_EQ(must(rig.load(name.value())), model);
}

TEST(SnapshotCollection, ReadsEachHeadOnlyOnce) {
  Rig rig;
  rig.add(some_model(1));
  must(rig.store->collect());
  int reads = 0;
  rig.hook = [&](Step step, std::string_view name) -> Result<> {
    if (step == Step::kGet && !name.starts_with(kKeys)) ++reads;
    return {};
  };
  must(rig.store->collect());
  must(rig.store->dependencies());
  EXPECT_EQ(reads, 0);
}

TEST(SnapshotCollection, ForgetsTheHeadOfAnIdThatIsUsedAgain) {
  const Rig rig;
  const StoredSnapshot name = rig.add(some_model(1));
  must(rig.store->collect());
  rig.erase(manifest_name(name));
  const Model model = some_model(2);
  must(rig.save(name, model));
  EXPECT_GT(must(rig.store->collect()), 0);
  EXPECT_EQ(must(rig.load(name)), model);
}

TEST(SnapshotCollection, DeletesNothingIfItCannotListOrReadTheManifests) {
  Rig rig;
  rig.add(some_model(1));
  const auto files = rig.files();
  for (const Step failing : {Step::kList, Step::kGet}) {
    rig.hook = [=](Step step, std::string_view name) -> Result<> {
      if (step == failing && name.starts_with(kManifests)) return fail(Code::kExhausted, "injected");
      return {};
    };
    EXPECT_EQ(rig.store->collect().value_or(0), 0);
    EXPECT_EQ(rig.files(), files);
  }
}

TEST(SnapshotCollection, RemovesAbandonedDraftsButNoFileThatItDidNotName) {
  const Rig rig;
  const StoredSnapshot name = rig.add(some_model(1));
  rig.set("packs/notes.txt", "x");
  rig.set(manifest_name(name) + ".bak", "x");
  const auto files = rig.files();
  if (!uses_bucket()) rig.set(".drafts/abandoned", "12345");
  EXPECT_EQ(must(rig.store->collect()), uses_bucket() ? 0 : 5);
  EXPECT_EQ(rig.files(), files);
  EXPECT_EQ(must(rig.store->list()), std::vector{name});
}

TEST(SnapshotCollection, RacesSafelyWithSavesReadsAndRemovals) {
  const Rig rig{kTiny, 1h};
  const auto save_again_and_again = [&](uint64_t seed) {
    Model model = some_model(seed, 5);
    StoredSnapshot last = rig.add(model);
    for (uint64_t round = 0; round < 12; ++round) {
      model.memory[round * 7 % 80] = noise(1000 * seed + round);
      must(rig.store->remove(std::exchange(last, rig.add(model, last.id))));
      EXPECT_EQ(must(rig.load(last)), model);
    }
    must(rig.store->remove(last));
  };
  const auto collect = [&](const std::stop_token& stop) {
    while (!stop.stop_requested()) EXPECT_TRUE(rig.store->collect());
  };
  const auto read_any = [&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      for (const StoredSnapshot& name : must(rig.store->list())) {
        const auto loaded = rig.load(name);
        if (!loaded) EXPECT_THAT(loaded, FailsWith(Code::kNotFound, name.id.text()));
      }
    }
  };
  {
    const std::jthread collector{collect};
    const std::jthread reader{read_any};
    const std::jthread other{save_again_and_again, 1};
    save_again_and_again(2);
  }
  rig.let_grace_pass();
  must(rig.store->collect());
  EXPECT_EQ(rig.files(), rig.files(kKeys));
}

}  // namespace
}  // namespace airlock::snapshot
