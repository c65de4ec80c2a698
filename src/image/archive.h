// Decompression, and the writing of small archives, on libarchive.
#pragma once

#include <sys/types.h>

#include <span>
#include <string>
#include <string_view>

#include "base/result.h"

namespace airlock::image {

// Undoes gzip, xz, lzma, lz4, bzip2 or zstd. Other bytes come back as they are. kTooLarge past `limit`.
Result<std::string> decompress(std::string_view bytes, size_t limit);

struct ArchiveEntry {
  std::string name;
  mode_t mode = 0;  // With the file type.
  std::string_view content;
  dev_t device = 0;
};

// An archive that the kernel can unpack, owned by root. The same entries always give the same bytes.
// Archives may be joined end to end.
Result<std::string> make_cpio(std::span<const ArchiveEntry> entries);

// Likewise always the same bytes.
Result<std::string> make_tar(std::span<const ArchiveEntry> entries);

}  // namespace airlock::image
