#include "snapshot/store.h"

#include <atomic>
#include <thread>

#include "snapshot/manifest.h"
#include "snapshot/test_rig.h"

namespace airlock::snapshot {
namespace {

using testing::IsEmpty;
using testing::UnorderedElementsAre;

constexpr uint64_t kGroupPages = kGroupBytes / kPageBytes;
constexpr uint64_t kLastPage = kMostPartBytes / kPageBytes - 1;

TEST(SnapshotStore, GivesBackWhatWasSavedAfterReopening) {
  Rig rig{kTiny};
  Model model = some_model(1, 40);
  overwrite(model.disk, noisy_pages(7, kGroupPages - 3, 5));
  overwrite(model.memory,
            {{1001, page_of('a')}, {1003, page_of(0)}, {1007, noise(9)}, {kLastPage, noise(8)}});
  const StoredSnapshot name = new_name();
  const SnapshotSize size = must(rig.save(name, model));
  EXPECT_TRUE(size.has_memory);
  EXPECT_EQ(size.logical_bytes, (model.disk.size() + model.memory.size()) * kPageBytes + 100);
  EXPECT_EQ(size.stored_bytes, rig.bytes(kPacks) + rig.bytes(kManifests));
  for (const std::string& pack : rig.files(kPacks)) EXPECT_LE(rig.bytes(pack), kTiny.pack_bytes);

  rig.reopen();
  EXPECT_EQ(must(rig.load(name)), model);
  EXPECT_EQ(must(rig.store->list()), std::vector{name});
}

TEST(SnapshotStore, KeepsASnapshotOfADiskAloneEvenAnEmptyOne) {
  const Rig rig;
  for (Model model : {Model{}, Model{.disk = noisy_pages(1, 5, 3)}}) {
    model.description.memory.reset();
    const StoredSnapshot name = new_name();
    EXPECT_FALSE(must(rig.save(name, model)).has_memory);
    EXPECT_EQ(must(rig.load(name)), model);
  }
}

TEST(SnapshotStore, WritesTheLaterVersionOnlyForASnapshotOnARelease) {
  for (const bool on_a_release : {false, true}) {
    const Rig rig;
    Model model = some_model(1, 2);
    if (on_a_release) model.description.release = SnapshotId::random();
    const StoredSnapshot name = new_name();
    must(rig.save(name, model));
    EXPECT_EQ(must(rig.load(name)), model);
    EXPECT_EQ(rig.get(rig.files(kManifests).at(0)).at(8), on_a_release ? 2 : 1);
  }
}

TEST(SnapshotStore, ListsZerosInMemoryDropsThemFromADiskAndStoresNeither) {
  const Rig rig;
  Model model;
  for (uint64_t page = 0; page < 100; ++page) model.disk[page] = model.memory[page] = page_of(0);
  model.disk[50] = model.memory[50] = noise(1);
  const StoredSnapshot name = new_name();
  const SnapshotSize size = must(rig.save(name, model));
  EXPECT_EQ(size.logical_bytes, 101 * kPageBytes);
  EXPECT_LT(size.stored_bytes, 3 * kPageBytes);
  model.disk = {{50, noise(1)}};
  EXPECT_EQ(must(rig.load(name)), model);
}

TEST(SnapshotStore, StoresEqualChunksOnce) {
  const Rig rig{kTiny};
  Model model;
  for (uint64_t window = 0; window < 64; ++window) model.memory[window * 5000] = noise(window % 2);
  const StoredSnapshot name = new_name();
  EXPECT_LT(must(rig.save(name, model)).stored_bytes, 4 * kPageBytes);
  EXPECT_EQ(must(rig.load(name)), model);
}

TEST(SnapshotStore, CompressesWhatItCan) {
  Model model{.device_state = std::string(kMiB, 'd')};
  for (uint64_t page = 0; page < 100; ++page) model.memory[page] = page_of(static_cast<char>(page + 1));
  EXPECT_LT(must(Rig{}.save(new_name(), model)).stored_bytes, kPageBytes);
}

TEST(SnapshotStore, CompressesRandomBytesThatRepeatOrShareAChunkWithOthers) {
  const Rig rig;
  Model mixed{.memory = noisy_pages(1, 0, kWindowPages)};
  mixed.memory[9] = page_of('x');
  EXPECT_LT(must(rig.save(new_name(), mixed)).stored_bytes, kWindowBytes - kPageBytes / 2);
  const Model repeated{.memory = {{0, noise(1)}, {1, noise(1)}, {2, noise(1)}}};
  EXPECT_LT(must(rig.save(new_name(), repeated)).stored_bytes, 2 * kPageBytes);
}

TEST(SnapshotStore, StoresOnlyWhatDiffersFromTheSnapshotItIsLikeAndDoesNotNeedThatOne) {
  const Rig rig;
  Model model = some_model(1, 8);
  for (uint64_t group = 1; group <= 100; ++group) model.disk[group * kGroupPages] = noise(100 + group);
  const StoredSnapshot first = rig.add(model);
  model.memory[20] = noise(99);
  const StoredSnapshot second = new_name();
  const uint64_t before = rig.bytes(kPacks);
  must(rig.save(second, model, first.id));
  EXPECT_LT(rig.bytes(kPacks) - before, kWindowBytes + kKiB);  // One chunk, and one list.

  must(rig.store->remove(first));
  must(rig.store->collect());
  EXPECT_EQ(must(rig.load(second)), model);
}

TEST(SnapshotStore, ReusesAPackOnlyIfAQuarterOfItIsWanted) {
  for (const uint64_t kept : {4, 5}) {  // Of 16 chunks, and their list.
    const Rig rig;
    const StoredSnapshot first = rig.add({.memory = noisy_pages(1, 0, 16 * kWindowPages)});
    const Model model{.memory = noisy_pages(1, 0, kept * kWindowPages)};
    const StoredSnapshot second = rig.add(model, first.id);
    must(rig.store->remove(first));
    EXPECT_EQ(must(rig.store->collect()) > 0, kept == 4);
    EXPECT_EQ(must(rig.load(second)), model);
  }
}

TEST(SnapshotStore, SavesInFullIfTheSnapshotItIsLikeIsGone) {
  const Rig rig;
  const Model model = some_model(1);
  EXPECT_EQ(must(rig.load(rig.add(model, SnapshotId::random()))), model);
}

TEST(SnapshotStore, RefusesDataThatChangesBetweenItsTwoReadings) {
  const Rig rig;
  Model model{.memory = noisy_pages(1, 0, 1)};
  const StoredSnapshot first = rig.add(model);
  const std::string pack = rig.files(kPacks).at(0);
  if (uses_bucket()) {
    rig.set(pack, rig.get(pack) + "x");
  } else {
    rig.flip(pack, 0);
  }
  Contents contents = model.contents();
  contents.memory.read = [&, read = contents.memory.read](uint64_t offset, std::span<char> buffer) {
    auto done = read(offset, buffer);
    model.memory[0] = noise(2);
    return done;
  };
  EXPECT_THAT(rig.store->save(new_name(), contents, first.id), FailsWith(Code::kInternal, "changed while"));
}

TEST(SnapshotStore, DoesASmallSaveOnTheCallersThread) {
  const Rig rig;
  const Model model = some_model(1, 48);
  Contents contents = model.contents();
  std::atomic<int> elsewhere = 0;
  contents.memory.read = [&, caller = std::this_thread::get_id(), read = contents.memory.read](
                             uint64_t offset, std::span<char> buffer) {
    if (std::this_thread::get_id() != caller) ++elsewhere;
    return read(offset, buffer);
  };
  must(rig.store->save(new_name(), contents, {}));
  EXPECT_EQ(elsewhere, 0);
}

TEST(SnapshotStore, RefusesAnIdThatExistsAndKeepsItsSnapshot) {
  const Rig rig;
  const Model model = some_model(1);
  const StoredSnapshot name = rig.add(model);
  const auto files = rig.files();
  EXPECT_THAT(rig.save(name, some_model(2)), FailsWith(Code::kAlreadyExists, name.id.text()));
  EXPECT_EQ(rig.files(), files);
  EXPECT_EQ(must(rig.load(name)), model);
}

TEST(SnapshotStore, RefusesAnIdThatWasTakenDuringTheSave) {
  const Rig rig{kTiny};
  const StoredSnapshot name = new_name();
  const Model winner = some_model(1);
  const Model loser = some_model(2, 6);
  Contents contents = loser.contents();
  contents.memory.read = [&, read = contents.memory.read](uint64_t offset, std::span<char> buffer) {
    if (offset == 0) must(rig.save(name, winner));
    return read(offset, buffer);
  };
  EXPECT_THAT(rig.store->save(name, contents, {}), FailsWith(Code::kAlreadyExists, name.id.text()));
  EXPECT_EQ(must(rig.store->collect()), 0);
  EXPECT_EQ(must(rig.load(name)), winner);
}

TEST(SnapshotStore, SaysThatAMissingSnapshotIsNotFoundAndRemovesItAllTheSame) {
  const Rig rig;
  const StoredSnapshot name = new_name();
  EXPECT_THAT(rig.store->open(name), FailsWith(Code::kNotFound, name.id.text()));
  EXPECT_TRUE(rig.store->remove(name));
  EXPECT_THAT(must(rig.store->list()), IsEmpty());
}

TEST(SnapshotStore, RefusesBadContentsByNameAndWritesNothing) {
  const Rig rig;
  const auto save = [&](Extents extents) {
    return rig.store->save(new_name(), {.disk = {.extents = std::move(extents)}}, {});
  };
  EXPECT_THAT(save({{1, kPageBytes}}), FailsWith(Code::kInvalid, "disk must list whole pages"));
  EXPECT_THAT(save({{0, kPageBytes + 1}}), FailsWith(Code::kInvalid, "whole pages"));
  EXPECT_THAT(save({{0, 2 * kPageBytes}, {kPageBytes, kPageBytes}}),
              FailsWith(Code::kInvalid, "rising order"));
  EXPECT_THAT(save({{kMostPartBytes, kPageBytes}}), FailsWith(Code::kInvalid, "1024 GiB"));
  EXPECT_THAT(save({{kPageBytes, -kPageBytes}}), FailsWith(Code::kInvalid, "1024 GiB"));
  EXPECT_THAT(rig.store->save(new_name(), {.device_state = "x"}, {}),
              FailsWith(Code::kInvalid, "description"));
  EXPECT_THAT(rig.save(new_name({""}), {}), FailsWith(Code::kInvalid, "tenant"));
  EXPECT_THAT(rig.save(new_name({std::string(kMostTenantBytes + 1, 't')}), {}),
              FailsWith(Code::kInvalid, "tenant"));
  EXPECT_THAT(rig.files(), IsEmpty());
}

TEST(SnapshotStore, TakesTheLargestDeviceStateAndNoLarger) {
  const Rig rig;
  Model model{.device_state = std::string(kMostSectionBytes, 'd')};
  EXPECT_EQ(must(rig.load(rig.add(model))), model);
  model.device_state += 'd';
  EXPECT_THAT(rig.save(new_name(), model), FailsWith(Code::kTooLarge, "device state"));
}

TEST(SnapshotStore, PassesOnTheErrorOfASourceOrASink) {
  const Rig rig{kTiny};
  const Model model = some_model(1, 20);
  Contents contents = model.contents();
  contents.memory.read = [](uint64_t, std::span<char>) -> Result<> {
    return fail(Code::kUnavailable, "gone");
  };
  EXPECT_THAT(rig.store->save(new_name(), contents, {}), FailsWith(Code::kUnavailable, "memory: gone"));
  contents.memory.read = [](uint64_t, std::span<char>) -> Result<> { throw std::runtime_error{"thrown"}; };
  EXPECT_THAT(rig.store->save(new_name(), contents, {}), FailsWith(Code::kInternal, "memory: thrown"));
  EXPECT_THAT(rig.files(kPacks), IsEmpty());

  const StoredSnapshot name = rig.add(model);
  const auto full = [](uint64_t, std::string_view) -> Result<> { return fail(Code::kNoSpace, "full"); };
  EXPECT_THAT(must(rig.store->open(name))->read(Part::kDisk, full),
              FailsWith(Code::kNoSpace, name.id.text() + ": disk: full"));
}

TEST(SnapshotStore, GivesTheBasesAndVmmsThatItsSnapshotsNeed) {
  const Rig rig;
  Model model;
  const StoredSnapshot first = rig.add(model);
  model.description.memory = Description::Memory{.vmm = {.build = "another"}};
  rig.add(model);
  model.description.memory.reset();
  rig.add(model);
  Dependencies needed = must(rig.store->dependencies());
  EXPECT_TRUE(needed.complete);
  EXPECT_THAT(needed.bases, UnorderedElementsAre("the-base"));
  EXPECT_THAT(needed.vmm_builds, UnorderedElementsAre("the-build", "another"));

  must(rig.store->remove(first));
  rig.let_grace_pass();
  needed = must(rig.store->dependencies());
  EXPECT_THAT(needed.bases, IsEmpty());
  EXPECT_THAT(needed.vmm_builds, UnorderedElementsAre("another"));
}

}  // namespace
}  // namespace airlock::snapshot
