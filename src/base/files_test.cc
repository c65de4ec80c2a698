#include "base/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/crypto.h"
#include "base/test_support.h"

namespace airlock {
namespace {

TEST(Files, AReadStopsJustPastItsLimit) {
  const TempDir directory;
  must(replace_file(directory / "f", "12345", 0600));
  EXPECT_EQ(must(read_file(directory / "f", 5)), "12345");
  EXPECT_THAT(read_file(directory / "f", 4), FailsWith(Code::kTooLarge, "4 bytes"));
}

TEST(Files, AFailedReplacementLeavesNoDraft) {
  const TempDir directory;
  must(make_directories(directory / "taken/inside"));
  EXPECT_FALSE(replace_file(directory / "taken", "text", 0600));
  EXPECT_THAT(must(list_directory(directory.path())), ::testing::ElementsAre("taken"));
}

TEST(Files, ASparseCopyHasTheContentAndTheHoles) {
  const TempDir directory;
  const Fd source = must(open_file(directory / "from", O_WRONLY | O_CREAT));
  ASSERT_EQ(::pwrite(source.get(), "middle", 6, 8 * kMiB), 6);
  ASSERT_EQ(::ftruncate(source.get(), 32 * kMiB), 0);
  must(copy_sparse(directory / "from", directory / "to", 0666));

  EXPECT_EQ(must(sha256_of_file(directory / "to")), must(sha256_of_file(directory / "from")));
  struct stat copy{};
  ASSERT_EQ(::stat((directory / "to").c_str(), &copy), 0);
  EXPECT_LT(copy.st_blocks * 512, 4 * 1024 * 1024);
  EXPECT_EQ(copy.st_mode & 0777, 0666U);
}

}  // namespace
}  // namespace airlock
