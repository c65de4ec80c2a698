#include "image/archive.h"

#include <archive.h>
#include <archive_entry.h>

#include <array>
#include <memory>

#include "base/units.h"

namespace airlock::image {
namespace {

using Archive = std::unique_ptr<archive, decltype(&archive_free)>;
using Entry = std::unique_ptr<archive_entry, decltype(&archive_entry_free)>;

Failure archive_failure(Code code, std::string_view doing, const Archive& handle) {
  const char* const reason = archive_error_string(handle.get());
  return fail(code, "{}: {}", doing, reason != nullptr ? reason : "the data is damaged");
}

la_ssize_t append_to_string(archive* /*writer*/, void* target, const void* bytes, size_t size) {
  static_cast<std::string*>(target)->append(static_cast<const char*>(bytes), size);
  return static_cast<la_ssize_t>(size);
}

Result<std::string> make_archive(int format, std::span<const ArchiveEntry> entries) {
  std::string bytes;
  const Archive writer{archive_write_new(), archive_free};
  const auto failure = [&] { return archive_failure(Code::kInternal, "write an archive", writer); };
  if (archive_write_set_format(writer.get(), format) != ARCHIVE_OK ||
      archive_write_set_bytes_per_block(writer.get(), 512) != ARCHIVE_OK ||
      archive_write_open(writer.get(), &bytes, nullptr, append_to_string, nullptr) != ARCHIVE_OK) {
    return failure();
  }
  for (const ArchiveEntry& each : entries) {
    const Entry entry{archive_entry_new(), archive_entry_free};
    const auto size = static_cast<la_ssize_t>(each.content.size());
    archive_entry_set_pathname(entry.get(), each.name.c_str());
    archive_entry_set_mode(entry.get(), each.mode);
    archive_entry_set_nlink(entry.get(), 1);
    archive_entry_set_rdev(entry.get(), each.device);
    archive_entry_set_size(entry.get(), size);
    if (archive_write_header(writer.get(), entry.get()) != ARCHIVE_OK) return failure();
    if (size != 0 && archive_write_data(writer.get(), each.content.data(), size) != size) return failure();
  }
  if (archive_write_close(writer.get()) != ARCHIVE_OK) return failure();
  return bytes;
}

}  // namespace

Result<std::string> decompress(std::string_view bytes, size_t limit) {
  const Archive reader{archive_read_new(), archive_free};
  // One by one, because the rest of libarchive's filters run programs.
  for (const int filter : {ARCHIVE_FILTER_GZIP, ARCHIVE_FILTER_XZ, ARCHIVE_FILTER_LZMA, ARCHIVE_FILTER_LZ4,
                           ARCHIVE_FILTER_BZIP2, ARCHIVE_FILTER_ZSTD}) {
    archive_read_support_filter_by_code(reader.get(), filter);
  }
  archive_read_support_format_raw(reader.get());
  archive_entry* entry = nullptr;
  if (archive_read_open_memory(reader.get(), bytes.data(), bytes.size()) != ARCHIVE_OK ||
      archive_read_next_header(reader.get(), &entry) != ARCHIVE_OK) {
    return archive_failure(Code::kInvalid, "decompress", reader);
  }
  std::string plain;
  std::array<char, 64 * kKiB> buffer{};
  while (true) {
    const la_ssize_t count = archive_read_data(reader.get(), buffer.data(), buffer.size());
    if (count < 0) return archive_failure(Code::kInvalid, "decompress", reader);
    if (count == 0) return plain;
    if (plain.size() + count > limit) return fail(Code::kTooLarge, "it unpacks to more than {} bytes", limit);
    plain.append(buffer.data(), count);
  }
}

Result<std::string> make_cpio(std::span<const ArchiveEntry> entries) {
  return make_archive(ARCHIVE_FORMAT_CPIO_SVR4_NOCRC, entries);
}

Result<std::string> make_tar(std::span<const ArchiveEntry> entries) {
  return make_archive(ARCHIVE_FORMAT_TAR_USTAR, entries);
}

}  // namespace airlock::image
