#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "base/defer.h"
#include "image/images.h"
#include "image/tools.h"

namespace airlock::image {
namespace {

// mke2fs writes whole blocks of zeros, such as bitmaps, that a hole stands for just as well.
Result<> punch_zero_blocks(const Fd& disk) {
  constexpr off_t kBlock = 4096;
  std::string block(kBlock, '\0');
  for (off_t at = ::lseek(disk.get(), 0, SEEK_DATA); at >= 0;
       at = ::lseek(disk.get(), at + kBlock, SEEK_DATA)) {
    if (::pread(disk.get(), block.data(), kBlock, at) < 0) return errno_error("read the new disk");
    if (block.find_first_not_of('\0') != std::string::npos) continue;
    if (::fallocate(disk.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, at, kBlock) < 0) break;
  }
  return {};
}

}  // namespace

Result<> make_disk(const Path& file, uint32_t size_mib) {
  if (size_mib < kMinDiskMib || size_mib > kMaxDiskMib) {
    return fail(Code::kInvalid, "a disk must have {} to {} MiB, not {}", kMinDiskMib, kMaxDiskMib, size_mib);
  }
  TRY(const Fd disk, open_file(file, O_RDWR | O_CREAT | O_EXCL));
  Defer discard{[&] { ::unlink(file.c_str()); }};
  if (::ftruncate(disk.get(), static_cast<off_t>(size_mib * kMiB)) < 0) {
    return errno_error("set the size of {}", file.native());
  }

  // Every feature is named, so that the host's mke2fs.conf has no say. There are no spare superblocks and no
  // room to grow, and all metadata sits together, where holes stand for the inode tables and the journal.
  std::string features =
      "none,64bit,dir_index,dir_nlink,ext_attr,extent,extra_isize,filetype,flex_bg,huge_file,large_file,"
      "metadata_csum,sparse_super,sparse_super2";
  Command command{.argv = {"mke2fs", "-q", "-t", "ext4", "-b", "4096", "-I", "256", "-i", "16384", "-m", "0",
                           "-G", "1024", "-E", "assume_storage_prezeroed=1,nodiscard,num_backup_sb=0"}};
  // The journal is a ring that ends up wholly written, and so in every snapshot: keep it small. The least
  // that ext4 allows is 4 MiB, which would take over a tiny disk.
  if (size_mib >= 16) {
    features += ",has_journal";
    command.argv.insert(command.argv.end(),
                        {"-J", fmt::format("size={}", std::clamp(size_mib / 64, 4U, 16U))});
  }
  command.argv.insert(command.argv.end(), {"-O", features, "--", file});
  TRY(run_tool(command));
  TRY(punch_zero_blocks(disk));
  discard.dismiss();
  return {};
}

}  // namespace airlock::image
