#include "image/kernel.h"

#include <archive.h>
#include <archive_entry.h>

#include "base/test_support.h"
#include "image/archive.h"
#include "image/test_kernel.h"

namespace airlock::image {
namespace {

std::string compress(std::string_view plain, int filter) {
  std::string packed(plain.size() + 1024, '\0');
  size_t size = 0;
  archive* const writer = archive_write_new();
  archive_write_add_filter(writer, filter);
  archive_write_set_format_raw(writer);
  archive_write_open_memory(writer, packed.data(), packed.size(), &size);
  archive_entry* const entry = archive_entry_new();
  archive_entry_set_filetype(entry, AE_IFREG);
  archive_write_header(writer, entry);
  archive_write_data(writer, plain.data(), plain.size());
  archive_entry_free(entry);
  archive_write_free(writer);
  return packed.substr(0, size);
}

std::string bzimage(const std::string& elf, int filter) {
  std::string payload = compress(elf, filter);
  if (filter != ARCHIVE_FILTER_GZIP) payload += bytes_of(static_cast<uint32_t>(elf.size()));
  std::string file(3 * 512 + 100, '\0');
  file[0x1f1] = 2;
  file.replace(0x202, 4, "HdrS");
  file.replace(0x248, 8, bytes_of(uint32_t{100}) + bytes_of(static_cast<uint32_t>(payload.size())));
  return file + payload;
}

TEST(Kernel, IsCutOutOfABzImageWhateverItsCompression) {
  const std::string elf = fake_vmlinux("6.12.1-cloud");
  for (const int filter : {ARCHIVE_FILTER_GZIP, ARCHIVE_FILTER_XZ, ARCHIVE_FILTER_LZ4, ARCHIVE_FILTER_ZSTD}) {
    const Kernel kernel = must(unpack_kernel(bzimage(elf, filter) + "signature"));
    EXPECT_EQ(kernel.elf, elf);
    EXPECT_EQ(kernel.release, "6.12.1-cloud");
  }
}

TEST(Kernel, AnElfIsTakenAsItIs) {
  EXPECT_EQ(must(unpack_kernel(fake_vmlinux("6.1.0"))).elf, fake_vmlinux("6.1.0"));
}

TEST(Kernel, OneThatCannotBootIsRefusedWithTheReason) {
  EXPECT_THAT(unpack_kernel("#!/bin/sh"), FailsWith(Code::kInvalid, "neither a bzImage nor an ELF"));
  EXPECT_THAT(unpack_kernel(fake_vmlinux("6.1.0", 17)), FailsWith(Code::kInvalid, "CONFIG_PVH"));
  std::string arm = fake_vmlinux("6.1.0");
  arm[offsetof(Elf64_Ehdr, e_machine)] = static_cast<char>(EM_AARCH64);
  EXPECT_THAT(unpack_kernel(arm), FailsWith(Code::kInvalid, "x86-64"));
}

TEST(Kernel, AFileCutShortAnywhereIsRefused) {
  const std::string elf = fake_vmlinux("6.1.0");
  for (const std::string& whole : {elf, bzimage(elf, ARCHIVE_FILTER_XZ)}) {
    for (size_t size = 0; size < whole.size(); ++size) {
      EXPECT_FALSE(unpack_kernel(whole.substr(0, size))) << size;
    }
  }
}

TEST(Decompress, StopsAtItsLimit) {
  const std::string packed = compress(std::string(100'000, 'x'), ARCHIVE_FILTER_ZSTD);
  EXPECT_EQ(must(decompress(packed, 100'000)).size(), 100'000);
  EXPECT_THAT(decompress(packed, 99'999), FailsWith(Code::kTooLarge, "99999"));
}

}  // namespace
}  // namespace airlock::image
