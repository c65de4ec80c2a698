#include "cli/maintenance/archive_reader.h"

#include <archive.h>
#include <archive_entry.h>
#include <zstd.h>

#include <memory>

#include "base/text.h"

namespace airlock::cli::maintenance {
namespace {

constexpr size_t kPieceBytes = 128 * kKiB;
constexpr size_t kMostQuotedBytes = 200;
constexpr int kLargestWindowLog = 24;
constexpr uint64_t kMostPaddingBytes = kMiB;

Failure damaged(std::string_view how) {
  return fail(Code::kInvalid, "it is damaged, or is no backup: {}", how);
}
Failure truncated() { return fail(Code::kInvalid, "it is truncated"); }

// Not libarchive's filter, which stops at tar's end, and so need not come to the last checksum.
class Decompressor {
 public:
  explicit Decompressor(const ArchiveInput& input) : input_{input} {
    ZSTD_DCtx_setParameter(zstd_.get(), ZSTD_d_windowLogMax, kLargestWindowLog);
  }

  // Empty at the end. It lasts until the next call.
  Result<std::string_view> next() {
    while (true) {
      if (in_.pos == in_.size && !is_holding_back_) {
        TRY(const size_t count, input_(packed_));
        if (count == 0) return is_within_frame_ ? truncated() : Result<std::string_view>{};
        in_ = {.src = packed_.data(), .size = count};
      }
      ZSTD_outBuffer out{.dst = plain_.data(), .size = plain_.size()};
      const size_t wanted = ZSTD_decompressStream(zstd_.get(), &out, &in_);
      if (ZSTD_isError(wanted) != 0) return damaged(ZSTD_getErrorName(wanted));
      is_within_frame_ = wanted != 0;
      is_holding_back_ = is_within_frame_ && out.pos == out.size;
      if (out.pos > 0) return std::string_view{plain_.data(), out.pos};
    }
  }

 private:
  const ArchiveInput& input_;
  std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> zstd_{ZSTD_createDCtx(), &ZSTD_freeDCtx};
  std::string packed_ = std::string(kPieceBytes, '\0');
  std::string plain_ = std::string(kPieceBytes, '\0');
  ZSTD_inBuffer in_{};
  bool is_within_frame_ = true;
  bool is_holding_back_ = false;
};

class Reader {
 public:
  Reader(const ArchiveInput& input, ArchiveSink& sink) : plain_{input}, sink_{sink} {}

  Result<std::vector<std::string>> read() {
    archive_read_support_format_tar(tar_.get());
    TRY(check(archive_read_open(tar_.get(), this, nullptr, &Reader::supply, nullptr)));
    TRY(advance());
    if (name_ != kLabelEntry) return damaged("it has no label");
    TRY(const std::string text, read_text(kMostLabelBytes));
    TRY(const Label label, parse_label(text));
    TRY(sink_.label(label));

    // The server's user writes the second part, and must not be able to add to root's.
    TRY(const bool has_key, pass_on_until(kStateEntry, /*in_state=*/false, "master-key"));
    TRY(const bool has_database, pass_on_until(kEndEntry, /*in_state=*/true, "state/airlock.db"));
    if (has_key != label.includes_keys) return damaged("its label is wrong about the master key");
    if (!has_database) return damaged("it has no database");

    TRY(const std::string notes, read_text(kMostEndBytes));
    TRY(read_the_rest());
    std::vector<std::string> lines;
    for (const std::string_view line : split(notes, '\n')) {
      if (!line.empty()) lines.emplace_back(line);
    }
    return lines;
  }

 private:
  using Write = std::function<Result<>(uint64_t offset, std::string_view data)>;

  static la_ssize_t supply(archive* /*tar*/, void* self, const void** bytes) {
    Reader& reader = *static_cast<Reader*>(self);
    if (reader.piece_) reader.piece_ = reader.plain_.next();
    if (!reader.piece_) return -1;
    *bytes = reader.piece_->data();
    return static_cast<la_ssize_t>(reader.piece_->size());
  }

  Result<> check(int status) const {
    if (!piece_) return Failure{piece_.error()};
    if (status == ARCHIVE_OK) return {};
    if (piece_->empty()) return truncated();
    const char* const words = status == ARCHIVE_EOF ? "it ends too soon" : archive_error_string(tar_.get());
    return damaged(printable(words != nullptr ? words : "it cannot be read"));
  }

  Failure unwanted() const {
    return damaged(
        fmt::format("no backup has such an entry as {}", printable(name_.substr(0, kMostQuotedBytes))));
  }

  Result<> advance() {
    TRY(check(archive_read_next_header(tar_.get(), &entry_)));
    const char* const name = archive_entry_pathname(entry_);
    name_ = name != nullptr ? name : "";
    return {};
  }

  Result<uint64_t> size_of_file(uint64_t most) const {
    const auto size = static_cast<uint64_t>(archive_entry_size(entry_));
    if (archive_entry_filetype(entry_) != AE_IFREG || archive_entry_hardlink(entry_) != nullptr ||
        size > most)
      return unwanted();
    return size;
  }

  Result<> read_content(uint64_t size, const Write& write) {
    while (true) {
      const void* bytes = nullptr;
      size_t count = 0;
      la_int64_t offset = 0;
      const int status = archive_read_data_block(tar_.get(), &bytes, &count, &offset);
      if (status == ARCHIVE_EOF) return {};
      TRY(check(status));
      if (count > size || static_cast<uint64_t>(offset) > size - count) return unwanted();
      TRY(write(offset, {static_cast<const char*>(bytes), count}));
    }
  }

  Result<std::string> read_text(uint64_t most) {
    TRY(const uint64_t size, size_of_file(most));
    std::string text(size, '\0');
    TRY(read_content(size, [&](uint64_t offset, std::string_view data) {
      text.replace(offset, data.size(), data);
      return Result<>{};
    }));
    return text;
  }

  Result<> pass_on(const Place& place) {
    if (place.kind == Place::Kind::kRecipe) {
      const char* const target = archive_entry_symlink(entry_);
      if (archive_entry_filetype(entry_) != AE_IFLNK || target == nullptr || !is_digest(target))
        return unwanted();
      return sink_.link(name_, target);
    }
    TRY(const uint64_t size, size_of_file(place.most_bytes));
    TRY(sink_.file(name_, place, size));
    return read_content(size, std::bind_front(&ArchiveSink::write, &sink_));
  }

  // Says whether `sought` was among them.
  Result<bool> pass_on_until(std::string_view last, bool in_state, std::string_view sought) {
    bool found = false;
    while (true) {
      TRY(advance());
      if (name_ == last) return found;
      const auto place = place_of(name_);
      if (!place || place->is_in_state() != in_state) return unwanted();
      found = found || name_ == sought;
      TRY(pass_on(*place));
    }
  }

  // The last checksum comes after tar's end.
  Result<> read_the_rest() {
    const int status = archive_read_next_header(tar_.get(), &entry_);
    if (status == ARCHIVE_OK) return damaged("it goes on after its end");
    TRY(check(status == ARCHIVE_EOF ? ARCHIVE_OK : status));
    for (uint64_t padding = 0; padding <= kMostPaddingBytes;) {
      TRY(const std::string_view piece, plain_.next());
      if (piece.empty()) return {};
      if (piece.find_first_not_of('\0') != std::string_view::npos) break;
      padding += piece.size();
    }
    return damaged("it goes on after its end");
  }

  Decompressor plain_;
  ArchiveSink& sink_;
  Result<std::string_view> piece_;  // The last that libarchive was given.
  std::unique_ptr<archive, decltype(&archive_read_free)> tar_{archive_read_new(), &archive_read_free};
  archive_entry* entry_ = nullptr;
  std::string name_;
};

}  // namespace

Result<std::vector<std::string>> read_archive(const ArchiveInput& input, ArchiveSink& sink) {
  return Reader{input, sink}.read();
}

}  // namespace airlock::cli::maintenance
