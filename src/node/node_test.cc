// The parts of a node that need no VM. tests/e2e has the rest.
#include <fcntl.h>

#include "base/crypto.h"
#include "base/test_support.h"
#include "node/bases.h"
#include "node/cache.h"
#include "node/pool_size.h"
#include "node/record.h"

namespace airlock::node {
namespace {

Record a_record() {
  const std::string digest(64, 'a');
  return {.description = {.sandbox = SandboxId::random(),
                          .resources = kDefaultResources,
                          .kernel = digest,
                          .initramfs = digest,
                          .layer = digest,
                          .memory = {{.vmm = {.version = "QEMU 7.2", .build = "qemu-1", .host = "sse avx"}}}},
          .memory_map = {{.address = 1ULL << 40, .extent = {0, kGiB}}},
          .merged = {{0, kPageBytes}, {kMiB, kMiB}}};
}

TEST(Record, ComesBackWholeOrNotAtAll) {
  const Record record = a_record();
  const std::string text = to_text(record);
  EXPECT_EQ(must(parse_record(text)), record);
  for (size_t length = 0; length < text.size(); ++length)
    EXPECT_FALSE(parse_record(text.substr(0, length))) << length;
}

TEST(Record, HasTheLaterVersionOnlyWithARelease) {
  Record record = a_record();
  EXPECT_TRUE(to_text(record).starts_with("airlock-life 1\n"));
  record.description.release = SnapshotId::random();
  std::string text = to_text(record);
  EXPECT_TRUE(text.starts_with("airlock-life 2\n"));
  EXPECT_EQ(must(parse_record(text)), record);
  EXPECT_THAT(parse_record(text.replace(text.find("snap_"), 5, "../..")),
              FailsWith(Code::kInvalid, "damaged"));
}

TEST(Record, NamesNoPathAndNothingPastTheGuestsMemory) {
  Record record = a_record();
  record.description.layer = "../../master-key";
  EXPECT_THAT(parse_record(to_text(record)), FailsWith(Code::kInvalid, "damaged"));
  record = a_record();
  record.merged.push_back({kGiB, kPageBytes});
  EXPECT_THAT(parse_record(to_text(record)), FailsWith(Code::kInvalid, "damaged"));
}

TEST(Record, OfANewerVersionIsToldFromDamage) {
  EXPECT_THAT(parse_record("airlock-life 3\nanything\n"), FailsWith(Code::kUnsupported, "newer"));
}

TEST(Record, ALifeHasOneDirectoryName) {
  const SandboxRef life{.id = SandboxId::random(), .generation = 7};
  EXPECT_EQ(parse_directory_name(directory_name(life)), life);
  for (const char* const end : {"", ".", ".07", ".7.bak"})
    EXPECT_EQ(parse_directory_name(life.id.text() + end), std::nullopt);
}

TEST(PoolSize, IsACountWithOrWithoutAKind) {
  EXPECT_EQ(must(PoolSize::parse("256")), (PoolSize{.count = 256}));
  EXPECT_EQ(must(PoolSize::parse("seed=0")), PoolSize{});
  EXPECT_EQ(must(PoolSize::parse("base:1x512x100 = 3")),
            (PoolSize{.resources = {{1, 512, 100}}, .count = 3}));
  EXPECT_THAT(PoolSize::parse("257"), FailsWith(Code::kInvalid, "0 to 256"));
  EXPECT_EQ(must(PoolSize::parse("web=1")), (PoolSize{.name = "web", .resources = std::nullopt, .count = 1}));
  EXPECT_EQ(must(PoolSize::parse("web:1x512x1=2")),
            (PoolSize{.name = "web", .resources = {{1, 512, 1}}, .count = 2}));
  for (const char* const text : {"=1", "a b=1", "web@sha256=1"}) {
    EXPECT_THAT(PoolSize::parse(text), FailsWith(Code::kInvalid, "not a template's name"));
  }
  EXPECT_THAT(PoolSize::parse("base:1x511x100=1"), FailsWith(Code::kInvalid, "MiB of memory"));
  EXPECT_THAT(PoolSize::parse("base:1x512=1"), FailsWith(Code::kInvalid, "VCPUSx"));
}

TEST(Cache, KeepsWhatIsUsefulAndFitsFromTheNewestOn) {
  const std::vector<Cached> entries{{"orphan", 100}, {"new", 6}, {"old", 4}};
  EXPECT_THAT(surplus(entries, {"new", "old"}, 10), ::testing::ElementsAre("orphan"));
  EXPECT_THAT(surplus(entries, {"new", "old"}, 9), ::testing::ElementsAre("orphan", "old"));
}

TEST(Cache, OrdersByUseAndCountsNeitherHolesNorLinks) {
  const TempDir directory;
  must(make_directory(directory / "tree", 0700));
  must(replace_file(directory / "tree/data", random_bytes(kMiB), 0600));
  must(replace_file(directory / "holes", "", 0600));
  resize_file(directory / "holes", kGiB);
  create_symlink("tree", directory / "link");
  for (const char* const name : {"tree", "holes"})
    last_write_time(directory / name, last_write_time(directory / name) - 1h);
  EXPECT_TRUE(touch(directory / "link"));
  const auto entries = must(newest_first(directory.path()));
  ASSERT_EQ(entries.size(), 2);
  EXPECT_EQ(entries[0].name, "tree");
  EXPECT_GE(entries[0].bytes, kMiB);
  EXPECT_LT(entries[1].bytes, kMiB);
}

TEST(BaseDigest, FollowsTheContentAndNotTheHoles) {
  const TempDir directory;
  std::string content(3 * kMiB, '\0');
  content[kMiB + 5] = 'x';
  must(replace_file(directory / "dense", content, 0600));
  const Fd sparse = must(open_file(directory / "sparse", O_WRONLY | O_CREAT));
  resize_file(directory / "sparse", content.size());
  must(write_sparsely(sparse, 0, content));
  const std::string digest = must(digest_of_memory(directory / "dense"));
  EXPECT_EQ(must(digest_of_memory(directory / "sparse")), digest);
  must(write_at(sparse, content.size() - 1, "x"));
  EXPECT_NE(must(digest_of_memory(directory / "sparse")), digest);
}

struct DiskGuardTest : ::testing::Test {
  // Lets the guard look at the disk several times.
  Task<> pass_time() {
    for (int look = 0; look < 8; ++look) {
      clock.advance(1s);
      co_await workers.run([] {});
    }
    ++time_outs;
  }

  bool changes_at(uint64_t bytes) {
    free = bytes;
    const int before = time_outs;
    loop.run(race(guard.wait_for_change(), pass_time()));
    return time_outs == before;
  }

  Loop loop;
  ManualClock clock;
  Workers workers{1};
  std::atomic<uint64_t> free = 0;
  DiskGuard guard{[this] { return Result<uint64_t>{free}; }, 100 * kMiB, clock, workers};
  int time_outs = 0;
};

TEST_F(DiskGuardTest, IsLowBelowTheReserveAndUntilThereIsAQuarterMore) {
  EXPECT_FALSE(changes_at(100 * kMiB));
  EXPECT_TRUE(changes_at(100 * kMiB - 1));
  EXPECT_TRUE(guard.low());
  EXPECT_FALSE(changes_at(125 * kMiB - 1));
  EXPECT_TRUE(changes_at(125 * kMiB));
  EXPECT_FALSE(guard.low());
}

TEST_F(DiskGuardTest, LetsNothingEatIntoTheReserve) {
  free = 110 * kMiB;
  EXPECT_TRUE(guard.check_room(10 * kMiB));
  EXPECT_THAT(guard.check_room(10 * kMiB + 1), FailsWith(Code::kNoSpace, "reserve of 100"));
}

}  // namespace
}  // namespace airlock::node
