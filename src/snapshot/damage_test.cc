// What the store does about blobs that are not as it left them, wrong keys, and other tenants.
#include <latch>
#include <thread>

#include "snapshot/fields.h"
#include "snapshot/packs.h"
#include "snapshot/preamble.h"
#include "snapshot/test_rig.h"

namespace airlock::snapshot {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::SizeIs;

auto Names(const StoredSnapshot& name, const std::string& cause) {
  return AllOf(FailsWith(Code::kInternal, name.id.text()), FailsWith(Code::kInternal, cause));
}

struct SnapshotDamage : testing::Test, Rig {
  SnapshotDamage() {
    std::vector<std::string> packs = files(kPacks);
    std::ranges::sort(packs, {}, [&](const std::string& pack) { return bytes(pack); });
    disk_pack = packs.at(0);
    memory_pack = packs.at(1);
  }

  Result<Pages> read(Part part) const {
    TRY(const auto reader, store->open(name));
    return read_pages(*reader, part);
  }

  const Model model{.disk = noisy_pages(1, 0, 1), .memory = noisy_pages(2, 15, 2), .device_state = "devices"};
  const StoredSnapshot name = add(model);
  const std::string manifest = manifest_name(name);
  const std::string key = key_name(name.tenant);
  std::string disk_pack;
  std::string memory_pack;  // Two chunks, and then their list.
};

TEST_F(SnapshotDamage, AnyChangedByteOfAManifestOrAKeyIsAnErrorThatNamesTheSnapshot) {
  for (const std::string& blob : {manifest, key}) {
    for (size_t offset = 0, size = bytes(blob); offset < size; offset += uses_bucket() ? 7 : 1) {
      flip(blob, offset);
      const auto loaded = load(name);
      ASSERT_FALSE(loaded) << blob << " at " << offset;
      EXPECT_THAT(loaded.error().message, AllOf(HasSubstr(name.id.text()), Not(HasSubstr("master key"))));
      EXPECT_NE(loaded.error().code, Code::kNotFound);
      flip(blob, offset);
    }
  }
  EXPECT_EQ(must(load(name)), model);
}

TEST_F(SnapshotDamage, ATruncatedBlobIsAnError) {
  for (const std::string& blob : {manifest, key, disk_pack, memory_pack}) {
    const std::string whole = get(blob);
    for (const size_t size : {size_t{0}, size_t{10}, size_t{40}, whole.size() / 2, whole.size() - 1}) {
      set(blob, whole.substr(0, size));
      EXPECT_THAT(load(name), Names(name, "truncated")) << blob << " at " << size;
    }
    set(blob, whole);
  }
}

TEST_F(SnapshotDamage, ACorruptChunkOrListIsNeverHandedOverAndLeavesTheOtherPartReadable) {
  for (const size_t offset :
       {uint64_t{0}, kPageBytes, kPageBytes + 10, 2 * kPageBytes, bytes(memory_pack) - 1}) {
    flip(memory_pack, offset);
    const auto check = [&](uint64_t at, std::string_view data) -> Result<> {
      EXPECT_TRUE(data == model.memory.at(at / kPageBytes));
      return {};
    };
    EXPECT_THAT(must(store->open(name))->read(Part::kMemory, check),
                Names(name, memory_pack + " is corrupt"));
    EXPECT_TRUE(must(read(Part::kDisk)) == model.disk);
    flip(memory_pack, offset);
  }
}

TEST_F(SnapshotDamage, AMissingPackLeavesTheOtherPartReadable) {
  const std::string whole = get(disk_pack);
  erase(disk_pack);
  EXPECT_THAT(read(Part::kDisk), Names(name, disk_pack + " is missing"));
  EXPECT_TRUE(must(read(Part::kMemory)) == model.memory);
  set(disk_pack, whole);
  erase(memory_pack);
  EXPECT_THAT(read(Part::kMemory), Names(name, memory_pack + " is missing"));
  EXPECT_TRUE(must(read(Part::kDisk)) == model.disk);
}

TEST_F(SnapshotDamage, AManifestThatEndsWithinTheMemorysIndexStillGivesTheDisk) {
  const std::string whole = get(manifest);
  set(manifest, whole.substr(0, whole.size() - model.device_state.size() - kBoxOverhead - 1));
  EXPECT_THAT(read(Part::kMemory), Names(name, "memory index is truncated"));
  EXPECT_THAT(must(store->open(name))->device_state(), Names(name, "device state is truncated"));
  EXPECT_TRUE(must(read(Part::kDisk)) == model.disk);
  EXPECT_TRUE(must(store->dependencies()).complete);
}

TEST_F(SnapshotDamage, AReaderThatGaveNoExtentsNeverGivesData) {
  flip(memory_pack, bytes(memory_pack) - 1);
  const auto reader = must(store->open(name));
  EXPECT_THAT(reader->extents(Part::kMemory), IsEmpty());
  flip(memory_pack, bytes(memory_pack) - 1);
  EXPECT_THAT(read_pages(*reader, Part::kMemory), Names(name, "corrupt"));
}

TEST_F(SnapshotDamage, ChunksThatChangePlacesAreAnError) {
  std::string pack = get(memory_pack);
  constexpr auto kBox = static_cast<ptrdiff_t>(kPageBytes + kBoxOverhead);
  std::swap_ranges(pack.begin(), pack.begin() + kBox, pack.begin() + kBox);
  set(memory_pack, pack);
  EXPECT_THAT(load(name), Names(name, "corrupt"));
}

TEST_F(SnapshotDamage, APackCopiedOverAnotherIsAnErrorEvenWithTheSameData) {
  const auto before = files(kPacks);
  add({.disk = model.disk});
  std::vector<std::string> added;
  std::ranges::set_difference(files(kPacks), before, std::back_inserter(added));
  set(disk_pack, get(added.at(0)));
  EXPECT_THAT(load(name), Names(name, "corrupt"));
}

TEST_F(SnapshotDamage, AManifestUnderAnotherIdOrTenantIsAnError) {
  const StoredSnapshot stranger = new_name({"other"});
  must(save(stranger, {}));
  for (const StoredSnapshot& copy : {new_name(), StoredSnapshot{stranger.tenant, name.id}}) {
    set(manifest_name(copy), get(manifest));
    EXPECT_THAT(store->open(copy), Names(copy, "head is corrupt"));
  }
  set(key_name(stranger.tenant), get(key));
  EXPECT_THAT(store->open({stranger.tenant, name.id}), Names(name, "another tenant's"));
}

TEST_F(SnapshotDamage, TheIndexesOfTheDiskAndTheMemoryCannotChangePlaces) {
  const std::string whole = get(manifest);
  uint32_t head = 0;
  uint32_t disk = 0;
  uint32_t memory = 0;
  ASSERT_TRUE(FieldReader{std::string_view{whole}.substr(kPreambleBytes)}.take(head, disk, memory));
  std::string swapped = whole.substr(0, kPreambleBytes);
  put_fields(swapped, head, memory, disk);
  const size_t at = kPreambleBytes + 16 + head;
  swapped +=
      whole.substr(swapped.size(), 4 + head) + whole.substr(at + disk, memory) + whole.substr(at, disk);
  set(manifest, swapped);
  EXPECT_THAT(read(Part::kDisk), Names(name, "disk index is corrupt"));
}

TEST_F(SnapshotDamage, ANewerFormatIsRefusedByItsVersion) {
  for (const std::string& blob : {manifest, key}) {
    const std::string whole = get(blob);
    set(blob, std::string{whole}.replace(8, 1, "\3"));
    EXPECT_THAT(store->open(name), FailsWith(Code::kUnsupported, "format version 3"));
    set(blob, whole);
  }
}

TEST_F(SnapshotDamage, ASaveDoesNotInheritDamageFromTheSnapshotItIsLike) {
  if (uses_bucket()) {  // A shared store looks only at a pack's size.
    set(memory_pack, get(memory_pack) + "x");
  } else {
    flip(memory_pack, 0);
  }
  erase(disk_pack);
  EXPECT_EQ(must(load(add(model, name.id))), model);
  flip(manifest, 50);
  EXPECT_EQ(must(load(add(model, name.id))), model);
}

TEST_F(SnapshotDamage, AnUnreadableManifestKeepsItsTenantsPacksUntilItIsRemoved) {
  const StoredSnapshot stranger = new_name({"other"});
  must(save(stranger, model));
  must(store->remove(stranger));
  flip(manifest, 50);
  EXPECT_GT(must(store->collect()), 0);
  EXPECT_THAT(files(kPacks), testing::UnorderedElementsAre(disk_pack, memory_pack));
  EXPECT_FALSE(must(store->dependencies()).complete);
  EXPECT_EQ(must(store->list()), std::vector{name});

  must(store->remove(name));
  must(store->collect());
  EXPECT_THAT(files(kPacks), IsEmpty());
}

TEST_F(SnapshotDamage, AMissingKeyIsNotReplacedWhileSnapshotsNeedIt) {
  erase(key);
  EXPECT_THAT(load(name), Names(name, "key of tenant default is missing"));
  EXPECT_THAT(save(new_name(), model), FailsWith(Code::kInternal, "is missing"));
  EXPECT_EQ(must(store->collect()), 0);
  EXPECT_THAT(files(kKeys), IsEmpty());

  must(store->remove(name));
  EXPECT_EQ(must(load(add(model))), model);
}

TEST_F(SnapshotDamage, AWrongMasterKeySaysSoAndChangesNothing) {
  must(store->remove(add(some_model(3))));
  if (!uses_bucket()) set(".drafts/abandoned", "x");
  const auto before = files();
  const std::string wrapped = get(key);
  reopen('w');
  EXPECT_THAT(load(name), Names(name, "wrong master key"));
  for (const StoredSnapshot& next : {new_name(), new_name({"newcomer"})}) {
    EXPECT_THAT(save(next, model), Names(next, "wrong master key"));
  }
  EXPECT_THAT(store->collect(), FailsWith(Code::kInternal, "wrong master key"));
  EXPECT_FALSE(must(store->dependencies()).complete);
  EXPECT_EQ(files(), before);
  EXPECT_EQ(get(key), wrapped);
  reopen();
  EXPECT_EQ(must(load(name)), model);
}

TEST_F(SnapshotDamage, PacksStayWhileTheirTenantsKeyCannotBeRead) {
  must(store->remove(name));
  flip(key, 40);
  EXPECT_EQ(must(store->collect()), 0);
  flip(key, 40);
  EXPECT_GT(must(store->collect()), 0);
}

TEST(SnapshotKeys, AMasterKeyOfTheWrongSizeIsRefused) {
  const TempDir dir;
  Store store{must(open_directory_blobs(dir.path())), ""};
  EXPECT_THAT(store.save(new_name(), {}, {}), FailsWith(Code::kInternal, "0 bytes, not 32"));
}

TEST(SnapshotKeys, FirstSavesAtOnceAgreeOnOneKey) {
  Rig rig;
  const Model model = some_model(1, 1);
  const std::array names{new_name(), new_name(), new_name(), new_name()};
  std::latch start{names.size()};
  {
    std::vector<std::jthread> threads;
    threads.reserve(names.size());
    for (const StoredSnapshot& name : names) {
      threads.emplace_back([&] {
        start.arrive_and_wait();
        EXPECT_TRUE(rig.save(name, model));
      });
    }
  }
  rig.reopen();
  for (const StoredSnapshot& name : names) EXPECT_EQ(must(rig.load(name)), model);
}

TEST(SnapshotTenants, ShareNothingAndShowNothing) {
  const Rig rig;
  const Model model{
      .disk = noisy_pages(1, 0, 1), .memory = noisy_pages(2, 0, 1), .device_state = noise(3, 64)};
  const StoredSnapshot ours = rig.add(model);
  const StoredSnapshot theirs{{"../" + std::string(kMostTenantBytes - 3, 'T')}, ours.id};
  EXPECT_THAT(rig.store->open(theirs), FailsWith(Code::kNotFound, ours.id.text()));
  EXPECT_GT(must(rig.save(theirs, model, ours.id)).stored_bytes, 2 * kPageBytes);
  EXPECT_THAT(must(rig.store->list()), testing::UnorderedElementsAre(ours, theirs));

  const Keys keys{*rig.blobs, std::string(kMasterKeyBytes, 'm')};
  const Vault vault = must(keys.open(ours.tenant));
  const ChunkId id = chunk_id(vault, model.disk.at(0));
  EXPECT_NE(id, chunk_id(must(keys.open(theirs.tenant)), model.disk.at(0)));

  std::string all;
  for (const std::string& file : rig.files()) all += rig.get(file);
  for (const std::string_view secret :
       std::initializer_list<std::string_view>{model.disk.at(0), model.memory.at(0), model.device_state,
                                               "the-kernel", view_of(id), view_of(vault.key)}) {
    EXPECT_FALSE(all.contains(secret.substr(0, 16)));
  }
  std::set<std::string> starts;
  for (const std::string& pack : rig.files(kPacks)) starts.insert(rig.get(pack).substr(0, 16));
  EXPECT_THAT(starts, SizeIs(4));

  must(rig.store->remove(ours));
  must(rig.store->collect());
  EXPECT_EQ(must(rig.load(theirs)), model);
}

}  // namespace
}  // namespace airlock::snapshot
