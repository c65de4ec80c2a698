#include "vmm/insides.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <random>

#include "base/test_support.h"
#include "launcher/protocol.h"

namespace airlock::vmm {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

constexpr size_t kPages = 64;
constexpr size_t kHalf = kPages / 2 * kPageBytes;

// This process plays the VMM. It maps the file in two regions, as around a hole, and the upper one first.
struct InsidesTest : ::testing::Test {
  InsidesTest() {
    must(replace_file(directory / "memory", base.substr(0, kHalf), 0600));
    resize_file(directory / "memory", base.size());
    const Fd file = must(open_file(directory / "memory", O_RDONLY));
    for (size_t half = 0; half < 2; ++half) {
      map_over(page(half * kPages / 2), kHalf, file.get(), static_cast<off_t>(half * kHalf));
    }
    map = must(insides->locate(directory.path().filename().native()));
  }
  ~InsidesTest() override { ::munmap(space, base.size()); }

  static void map_over(char* address, size_t length, int file = -1, off_t offset = 0) {
    const int flags = MAP_PRIVATE | MAP_FIXED | (file < 0 ? MAP_ANONYMOUS : 0);
    ASSERT_EQ(::mmap(address, length, PROT_READ | PROT_WRITE, flags, file, offset), address);
  }

  char* page(size_t number) const { return space + (number + kPages / 2) % kPages * kPageBytes; }

  std::unique_ptr<Insides> open_insides(uint64_t size) const {
    using enum launcher::Inside;
    std::vector<Fd> files(kInsideCount);
    files[kStateFile] = must(open_file(directory / "state", O_RDWR | O_CREAT));
    files[kMemoryFile] = must(open_file(directory / "memory", O_RDONLY | O_CREAT));
    files[kAddressSpace] = must(open_file("/proc/self/mem", O_RDWR));
    files[kPageMap] = must(open_file("/proc/self/pagemap", O_RDONLY));
    files[kMappings] = must(open_file("/proc/self/maps", O_RDONLY));
    files[kUsage] = must(open_file("/proc/self/stat", O_RDONLY));
    return std::make_unique<Insides>(std::move(files), size);
  }

  TempDir directory;
  std::string base = std::string(kHalf, 'b') + std::string(kHalf, '\0');
  char* space =
      static_cast<char*>(::mmap(nullptr, base.size(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  std::unique_ptr<Insides> insides = open_insides(base.size());
  MemoryMap map;
};

TEST_F(InsidesTest, APageThatWasWrittenIsAChangeAndOneThatWasReadIsNot) {
  EXPECT_EQ(*page(3), 'b');
  EXPECT_THAT(must(insides->changes(map)), IsEmpty());
  *page(5) = *page(31) = *page(32) = 'x';
  EXPECT_THAT(must(insides->changes(map)),
              ElementsAre(Extent{5 * kPageBytes, kPageBytes}, Extent{31 * kPageBytes, 2 * kPageBytes}));
}

TEST_F(InsidesTest, TheFileWithTheChangesOverItIsTheMemoryWhateverIsWrittenPatchedOrFreed) {
  insides = open_insides(base.size());
  std::mt19937 random{1};  // NOLINT(bugprone-random-generator-seed): the same steps in every run.
  for (int step = 0; step < 200; ++step) {
    const size_t number = random() % (kPages - 1);
    const auto byte = static_cast<char>(random());
    if (step % 3 == 0) page(number)[random() % kPageBytes] = byte;
    if (step % 3 == 1) map_over(page(number), kPageBytes);
    if (step % 30 == 2) must(insides->write(map, number * kPageBytes, std::string(2 * kPageBytes, byte)));

    std::string rebuilt = base;
    for (const Extent& extent : must(insides->changes(map))) {
      must(insides->read(map, extent.offset, std::span{rebuilt}.subspan(extent.offset, extent.length)));
    }
    // Only now and then, as reading a freed page is enough to make it show.
    if (step % 20 != 19) continue;
    ASSERT_TRUE(rebuilt == std::string(page(0), kHalf) + std::string(page(kPages / 2), kHalf)) << step;
  }
  EXPECT_EQ(must(read_file(directory / "memory")), base);
}

TEST_F(InsidesTest, NothingOutsideTheGuestsMemoryIsReachedOrTakenForIt) {
  EXPECT_TRUE(insides->write(map, base.size() - 1, "x"));
  EXPECT_THAT(insides->write(map, base.size() - 1, "xy"), FailsWith(Code::kInvalid, "past"));
  EXPECT_THAT(open_insides(2 * base.size())->locate(directory.path().filename().native()),
              FailsWith(Code::kUnsupported, "as expected"));
}

TEST_F(InsidesTest, ADeviceStateIsNeitherEmptyNorEndless) {
  must(insides->write_state(std::string(Insides::kMostStateBytes, 's')));
  EXPECT_TRUE(insides->read_state());
  must(insides->write_state(std::string(Insides::kMostStateBytes + 1, 's')));
  EXPECT_THAT(insides->read_state(), FailsWith(Code::kTooLarge, "device state"));
  must(insides->write_state(""));
  EXPECT_THAT(insides->read_state(), FailsWith(Code::kInternal, "no device state"));
}

TEST(CpuTime, IsNotFooledByTheProcessesName) {
  EXPECT_EQ(must(parse_cpu_time("7 (a) S 1 1) S 1 7 7 0 -1 4194560 90 0 0 0 12 30 0 0 20")), 420ms);
  EXPECT_FALSE(parse_cpu_time("7 (qemu) S 1"));
}

}  // namespace
}  // namespace airlock::vmm
