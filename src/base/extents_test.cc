#include "base/extents.h"

#include <fcntl.h>
#include <rapidcheck.h>
#include <unistd.h>

#include <bitset>

#include "base/test_support.h"

namespace airlock {
namespace {

Extents runs_of(std::bitset<64> bits) {
  Extents runs;
  for (uint64_t i = 0; i < bits.size(); ++i) {
    if (!bits[i]) continue;
    if (i == 0 || !bits[i - 1]) runs.push_back({i, 0});
    ++runs.back().length;
  }
  return runs;
}

TEST(Extents, AppendJoinsWhatTouchesOrOverlapsAndSkipsWhatIsEmpty) {
  Extents extents;
  for (const Extent next : Extents{{0, 0}, {1, 2}, {3, 4}, {4, 1}, {6, 2}, {9, 1}, {20, 0}})
    append(extents, next);
  EXPECT_EQ(extents, (Extents{{1, 7}, {9, 1}}));
}

TEST(Extents, AUnionAgreesWithTheUnionOfBits) {
  EXPECT_TRUE(rc::check([](uint64_t a, uint64_t b) {
    const Extents both = united(runs_of(a), runs_of(b));
    RC_ASSERT(both == runs_of(a | b));
    RC_ASSERT(total_length(both) == std::bitset<64>{a | b}.count());
  }));
}

TEST(Extents, OneByteAnywhereMeansThatDataIsNotZeros) {
  EXPECT_TRUE(is_zeros(""));
  EXPECT_TRUE(is_zeros(std::string(100, '\0')));
  EXPECT_FALSE(is_zeros(std::string(100, 'x')));
  for (size_t at = 0; at < 100; ++at) EXPECT_FALSE(is_zeros(std::string(100, '\0').replace(at, 1, "\1")));
}

struct SparseFile : testing::Test {
  const TempDir dir;
  const Fd file = must(open_file(dir / "file", O_RDWR | O_CREAT));
};

TEST_F(SparseFile, HasDataOnlyInThePagesThatWereWritten) {
  EXPECT_EQ(must(data_extents(file)), Extents{});
  ASSERT_EQ(::ftruncate(file.get(), 8 * kGiB), 0);
  EXPECT_EQ(must(data_extents(file)), Extents{});
  must(write_at(file, kPageBytes - 1, "ab"));
  must(write_at(file, 5 * kGiB + 7, "c"));
  EXPECT_EQ(must(data_extents(file)), (Extents{{0, 2 * kPageBytes}, {5 * kGiB, kPageBytes}}));
}

TEST_F(SparseFile, HasItsLastExtentWidenedPastItsEnd) {
  must(write_at(file, 0, "abc"));
  EXPECT_EQ(must(data_extents(file)), (Extents{{0, kPageBytes}}));
}

TEST_F(SparseFile, IsReadUpToItsEndAndNotPastIt) {
  must(write_at(file, 2, "abc"));
  std::string buffer(3, '\0');
  must(read_at(file, 2, buffer));
  EXPECT_EQ(buffer, "abc");
  EXPECT_THAT(read_at(file, 3, buffer), FailsWith(Code::kInternal, "ends too soon"));
}

TEST_F(SparseFile, KeepsHolesWherePagesOfZerosAreWrittenSparsely) {
  std::string data(4 * kPageBytes + 10, '\0');
  data[2 * kPageBytes - 1] = data.back() = 'x';
  must(write_sparsely(file, kMiB, data));
  EXPECT_EQ(must(data_extents(file)),
            (Extents{{kMiB + kPageBytes, kPageBytes}, {kMiB + 4 * kPageBytes, kPageBytes}}));
  std::string back(data.size(), '?');
  must(read_at(file, kMiB, back));
  EXPECT_TRUE(back == data);
}

TEST(Extents, AFailedReadOrWriteSaysWhy) {
  const Fd full = must(open_file("/dev/full", O_WRONLY));
  EXPECT_THAT(write_at(full, 0, "x"), FailsWith(Code::kNoSpace, "write"));
  EXPECT_THAT(write_sparsely(full, 0, "x"), FailsWith(Code::kNoSpace, "write"));
  std::string buffer(1, '\0');
  EXPECT_THAT(read_at(full, 0, buffer), FailsWith(Code::kInternal, "read: Bad file descriptor"));
  EXPECT_THAT(data_extents(must(make_pipe()).read), FailsWith(Code::kInternal, "find data"));
}

}  // namespace
}  // namespace airlock
