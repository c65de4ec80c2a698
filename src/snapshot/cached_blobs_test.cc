#include "snapshot/cached_blobs.h"

#include "snapshot/test_shared.h"

namespace airlock::snapshot {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

struct PackCache : testing::Test {
  // Only one may be in use at a time.
  std::shared_ptr<Blobs> open(uint64_t most_bytes) {
    return must(cache_packs(std::make_unique<HookedBlobs>(real, no_hook), dir / "cache", most_bytes));
  }

  static void put(Blobs& blobs, const std::string& name, std::string content = page_of('x')) {
    must(blobs.put(std::array{Blob{name, std::move(content)}}));
  }

  bool is_cached(Blobs& blobs, const std::string& name, uint64_t offset = 0, size_t size = kPageBytes) const {
    real->traffic = {};
    std::string bytes(size, '\0');
    bytes.resize(must(blobs.get(name, offset, bytes)));
    EXPECT_TRUE(bytes == real->kept.at(name).content.substr(offset, size));
    return real->traffic.gets == 0;
  }

  std::vector<std::string> files() const { return must(list_directory(dir / "cache")); }

  const TempDir dir;
  const Hook no_hook;
  const std::shared_ptr<MemoryBlobs> real = std::make_shared<MemoryBlobs>();
};

TEST_F(PackCache, KeepsThePacksThatWerePutAndTheRangesThatWereGotAndNothingElse) {
  const auto blobs = open(kMiB);
  put(*blobs, "packs/ours", noise(1));
  put(*blobs, "manifests/m");
  put(*real, "packs/theirs", noise(2));
  EXPECT_TRUE(is_cached(*blobs, "packs/ours", 7, 100));
  EXPECT_FALSE(is_cached(blobs->uncached(), "packs/ours"));
  EXPECT_FALSE(is_cached(*blobs, "manifests/m") || is_cached(*blobs, "manifests/m"));

  EXPECT_FALSE(is_cached(*blobs, "packs/theirs", 100, 200));
  EXPECT_TRUE(is_cached(*blobs, "packs/theirs", 150, 150));
  EXPECT_FALSE(is_cached(*blobs, "packs/theirs", 150, 151));
  EXPECT_FALSE(is_cached(*blobs, "packs/theirs", 99, 2));
  EXPECT_FALSE(is_cached(*blobs, "packs/theirs", 4000, 200) || is_cached(*blobs, "packs/theirs", 4000, 200));

  must(blobs->remove(std::vector<std::string>{"packs/ours", "packs/theirs"}));
  EXPECT_THAT(files(), IsEmpty());
}

TEST_F(PackCache, KeepsNothingOfAPutThatFailed) {
  put(*real, "packs/a");
  EXPECT_FALSE(open(kMiB)->put(std::array{Blob{"packs/a", "other"}}));
  EXPECT_THAT(files(), IsEmpty());
}

TEST_F(PackCache, DropsTheLeastRecentlyUsedEvenAcrossARestart) {
  auto blobs = open(3 * kPageBytes);
  for (const std::string name : {"packs/a", "packs/b", "packs/c"}) put(*blobs, name);
  EXPECT_TRUE(is_cached(*blobs, "packs/a"));
  put(*blobs, "packs/d");
  put(*blobs, "packs/huge", std::string(3 * kPageBytes + 1, 'x'));
  EXPECT_THAT(files(), ElementsAre("a@0@4096", "c@0@4096", "d@0@4096"));

  EXPECT_TRUE(is_cached(*blobs, "packs/a"));
  must(replace_file(dir / "cache/cut@0@100", "short", 0600));
  must(replace_file(dir / "cache/notes", "not ours", 0600));
  blobs = open(2 * kPageBytes);
  EXPECT_THAT(files(), ElementsAre("a@0@4096", "d@0@4096", "notes"));
  EXPECT_TRUE(is_cached(*blobs, "packs/d"));
}

TEST_F(PackCache, GoesOnWithoutItsDirectory) {
  const auto blobs = open(kMiB);
  put(*blobs, "packs/a");
  must(remove_tree(dir / "cache"));
  put(*blobs, "packs/b");
  EXPECT_FALSE(is_cached(*blobs, "packs/a") || is_cached(*blobs, "packs/b"));
}

TEST_F(PackCache, ThatIsDamagedIsFetchedAgainAndTheSnapshotIsWhole) {
  Member member{open(kMiB)};
  const Model model = some_model(1);
  const StoredSnapshot name = member.add(model);
  for (const bool is_cut : {false, true}) {
    for (const std::string& file : files()) {
      const size_t size = std::filesystem::file_size(dir / "cache" / file);
      must(replace_file(dir / "cache" / file, std::string(is_cut ? 1 : size, '\0'), 0600));
    }
    EXPECT_EQ(must(member.load(name)), model);
  }
  real->traffic = {};
  must(member.load(name));
  EXPECT_EQ(real->traffic.gets, 2);  // The key and the manifest.
}

TEST_F(PackCache, HidesNoLossFromACheckOrASave) {
  Member member{open(kMiB)};
  const Model model = some_model(1);
  const StoredSnapshot name = member.add(model);
  must(real->remove(must(real->list(kPacks))));
  EXPECT_EQ(must(member.load(name)), model);
  EXPECT_THAT(read_model(*must(member.store.open_uncached(name))), FailsWith(Code::kInternal, "is missing"));
  EXPECT_EQ(must(Member{real}.load(member.add(model, name.id))), model);
}

}  // namespace
}  // namespace airlock::snapshot
