#include <sys/stat.h>

#include "base/test_support.h"
#include "image/images.h"
#include "image/tools.h"

namespace airlock::image {
namespace {

TEST(Disk, IsASoundFileSystemOfHolesWithNothingLeftToInitialise) {
  const TempDir dir;
  for (const uint32_t mib : {kMinDiskMib, 15U, 16U, 129U, 10 * 1024U, kMaxDiskMib}) {
    SCOPED_TRACE(mib);
    const Path disk = dir / std::to_string(mib);
    must(make_disk(disk, mib));
    struct stat info{};
    ASSERT_EQ(::stat(disk.c_str(), &info), 0);
    EXPECT_EQ(info.st_size, mib * kMiB);
    EXPECT_LT(info.st_blocks * 512, 512 * kKiB);
    must(run_tool({.argv = {"e2fsck", "-fn", disk}}));

    const std::string layout = must(run_tool({.argv = {"dumpe2fs", disk}}, {.keep_bytes = 16 * kMiB}));
    EXPECT_EQ(layout.contains("has_journal"), mib >= 16);
    EXPECT_THAT(layout, testing::HasSubstr("ITABLE_ZEROED]\n"));
    EXPECT_THAT(layout, testing::Not(testing::HasSubstr("UNINIT]\n")));
  }
}

TEST(Disk, ASizeOutOfRangeMakesNothing) {
  const TempDir dir;
  EXPECT_THAT(make_disk(dir / "disk", kMinDiskMib - 1), FailsWith(Code::kInvalid, "1 to 131072 MiB"));
  EXPECT_THAT(make_disk(dir / "disk", kMaxDiskMib + 1), FailsWith(Code::kInvalid, "1 to 131072 MiB"));
  EXPECT_FALSE(file_exists(dir / "disk"));
}

TEST(Disk, NeverReplacesAFile) {
  const TempDir dir;
  must(replace_file(dir / "disk", "precious", 0600));
  EXPECT_THAT(make_disk(dir / "disk", 1), FailsWith(Code::kAlreadyExists, "disk"));
  EXPECT_EQ(must(read_file(dir / "disk")), "precious");
}

}  // namespace
}  // namespace airlock::image
