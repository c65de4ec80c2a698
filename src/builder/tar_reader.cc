#include <archive.h>
#include <archive_entry.h>
#include <unistd.h>

#include <utility>

#include "builder/tar.h"

namespace airlock::builder {

// A libarchive reader of an Input. The program stays in the C locale, where libarchive warns of a name that
// is not ASCII and keeps its bytes; in a UTF-8 one it would normalise them.
class ArchiveSource {
 public:
  using Supports = std::initializer_list<int (*)(archive*)>;

  struct Block {
    std::string_view data;  // Empty at the entry's end.
    la_int64_t offset = 0;
  };

  ArchiveSource(const Input& input, Supports supports) : input_{input} {
    for (const auto support : supports) support(archive_.get());
    archive_read_support_format_empty(archive_.get());
  }

  // Null at the end.
  Result<archive_entry*> next_entry() {
    if (!std::exchange(is_open_, true) &&
        archive_read_open(archive_.get(), this, nullptr, supply, nullptr) != ARCHIVE_OK) {
      return failure();
    }
    archive_entry* entry = nullptr;
    const int status = archive_read_next_header(archive_.get(), &entry);
    if (status == ARCHIVE_EOF && !error_) return nullptr;
    if (status != ARCHIVE_OK && status != ARCHIVE_WARN) return failure();
    return entry;
  }

  Result<Block> next_block() {
    const void* data = nullptr;
    size_t size = 0;
    la_int64_t offset = 0;
    while (size == 0) {
      const int status = archive_read_data_block(archive_.get(), &data, &size, &offset);
      if (status == ARCHIVE_EOF && !error_) return Block{};
      if (status != ARCHIVE_OK) return failure();
    }
    return Block{.data = {static_cast<const char*>(data), size}, .offset = offset};
  }

  bool has_run_out() const { return has_run_out_; }

 private:
  static la_ssize_t supply(archive*, void* self, const void** data) {
    auto& source = *static_cast<ArchiveSource*>(self);
    const auto piece = source.input_();
    if (!piece) {
      source.error_ = piece.error();
      return ARCHIVE_FATAL;
    }
    source.has_run_out_ = piece->empty();
    *data = piece->data();
    return std::ssize(*piece);
  }

  Failure failure() const {
    if (error_) return Failure{*error_};
    const char* const words = archive_error_string(archive_.get());
    return fail(Code::kInvalid, "it is corrupt, or not a tar archive ({})",
                words != nullptr ? words : "unreadable");
  }

  const Input& input_;
  std::optional<Error> error_;  // The input's own.
  bool is_open_ = false;
  bool has_run_out_ = false;
  std::unique_ptr<archive, decltype(&archive_read_free)> archive_{archive_read_new(), &archive_read_free};
};

namespace {

std::string_view text_or_empty(const char* text) { return text != nullptr ? text : ""; }

// To the kernel, the largest means "leave it as it is".
bool is_id(la_int64_t number) { return number >= 0 && number < UINT32_MAX; }

Result<Entry> to_entry(archive_entry* header) {
  Entry entry{
      .path = normal(text_or_empty(archive_entry_pathname(header))),
      .mode = archive_entry_mode(header),
      .owner = {.uid = static_cast<uid_t>(archive_entry_uid(header)),
                .gid = static_cast<gid_t>(archive_entry_gid(header))},
      .modified = {.tv_sec = archive_entry_mtime(header), .tv_nsec = archive_entry_mtime_nsec(header)},
      .size = static_cast<uint64_t>(archive_entry_size(header)),
      .device = archive_entry_rdev(header),
      .link_text = std::string{text_or_empty(archive_entry_symlink(header))}};
  if (!is_id(archive_entry_uid(header)) || !is_id(archive_entry_gid(header))) {
    return fail(Code::kInvalid, "the owner of /{} is out of range", entry.path);
  }
  if (const char* const first = archive_entry_hardlink(header)) entry.same_as = normal(first);

  const char* name = nullptr;
  const void* value = nullptr;
  size_t size = 0;
  archive_entry_xattr_reset(header);
  while (archive_entry_xattr_next(header, &name, &value, &size) == ARCHIVE_OK) {
    entry.attributes.emplace(name, std::string_view{static_cast<const char*>(value), size});
  }
  return entry;
}

}  // namespace

Input decompressed(const Input& input) {
  const ArchiveSource::Supports supports = {
      archive_read_support_filter_gzip, archive_read_support_filter_zstd, archive_read_support_filter_xz,
      archive_read_support_filter_bzip2, archive_read_support_format_raw};
  return [source = std::make_shared<ArchiveSource>(input, supports),
          has_more = std::optional<bool>{}]() mutable -> Result<std::string_view> {
    if (!has_more) {
      TRY(const archive_entry* const only, source->next_entry());
      has_more = only != nullptr;
    }
    if (!*has_more) return std::string_view{};
    TRY(const auto block, source->next_block());
    has_more = !block.data.empty();
    return block.data;
  };
}

TarReader::TarReader(const Input& input, End end)
    : source_{std::make_shared<ArchiveSource>(input,
                                              ArchiveSource::Supports{archive_read_support_format_tar})},
      end_{end} {}

Result<std::optional<Entry>> TarReader::next() {
  if (has_ended_) return std::nullopt;
  TRY(archive_entry* const header, source_->next_entry());
  if (header == nullptr) return std::nullopt;
  TRY(Entry entry, to_entry(header));
  size_ = entry.size;
  return entry;
}

Result<> TarReader::copy_content(const Fd& file) {
  off_t position = 0;
  while (true) {
    const auto next = source_->next_block();
    has_ended_ =
        !next && end_ == End::kMayBeBare && std::cmp_equal(position, size_) && source_->has_run_out();
    if (has_ended_) break;
    TRY(const auto block, next);
    if (block.data.empty()) break;
    if (block.offset != position && ::lseek(file.get(), block.offset, SEEK_SET) < 0)
      return errno_error("seek");
    TRY(write_all(file, block.data));
    position = block.offset + std::ssize(block.data);
  }
  if (std::cmp_less(position, size_) && ::ftruncate(file.get(), static_cast<off_t>(size_)) < 0) {
    return errno_error("set the size");
  }
  return {};
}

}  // namespace airlock::builder
