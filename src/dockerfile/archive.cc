#include "dockerfile/archive.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>

#include <algorithm>

#include "base/sha256.h"
#include "base/text.h"

namespace airlock::dockerfile {
namespace {

constexpr size_t kPiece = 256 * kKiB;

// In GNU's format, which takes a name of any length as the bytes that it is.
class TarStream {
 public:
  explicit TarStream(std::shared_ptr<const Entries> entries)
      : entries_{std::move(entries)}, next_{entries_->begin()} {}
  TarStream(const TarStream&) = delete;
  TarStream& operator=(const TarStream&) = delete;
  ~TarStream() {
    abandoned_ = true;  // Or libarchive would pad the rest of a file.
    archive_write_free(writer_);
  }

  Result<std::string_view> read() {
    piece_.clear();
    while (piece_.size() < kPiece && !ended_) {
      auto stepped = step();
      if (!stepped) return fail(stepped.error().code, "{}", printable(stepped.error().message));
    }
    return piece_;
  }

 private:
  static la_ssize_t collect(archive* /*writer*/, void* self, const void* bytes, size_t size) {
    auto& stream = *static_cast<TarStream*>(self);
    if (stream.abandoned_) return -1;
    stream.piece_.append(static_cast<const char*>(bytes), size);
    return static_cast<la_ssize_t>(size);
  }

  Result<> check(la_ssize_t status) const {
    if (status >= ARCHIVE_OK) return {};
    const char* const reason = archive_error_string(writer_);
    return fail(Code::kInternal, "write an archive: {}", reason != nullptr ? reason : "no reason given");
  }

  Result<> step() {
    if (writer_ == nullptr) return begin();
    if (file_) return continue_file();
    if (next_ != entries_->end()) return begin_entry(next_->first, next_->second);
    ended_ = true;
    return check(archive_write_close(writer_));
  }

  Result<> begin() {
    writer_ = archive_write_new();
    TRY(check(archive_write_set_format_gnutar(writer_)));
    TRY(check(archive_write_set_bytes_per_block(writer_, 0)));
    return check(archive_write_open(writer_, this, nullptr, collect, nullptr));
  }

  Result<> begin_entry(const std::string& name, const Entry& entry) {
    const std::unique_ptr<archive_entry, decltype(&archive_entry_free)> header{archive_entry_new(),
                                                                               archive_entry_free};
    archive_entry_set_pathname(header.get(), name.c_str());
    archive_entry_set_mode(header.get(), entry.mode);
    archive_entry_set_size(header.get(), static_cast<la_int64_t>(entry.size));
    if (S_ISLNK(entry.mode)) archive_entry_set_symlink(header.get(), entry.content.c_str());
    TRY(check(archive_write_header(writer_, header.get())));

    if (entry.size != 0 && !entry.origin.empty()) {
      TRY(file_, open_file(entry.origin, O_RDONLY | O_NOFOLLOW | O_NONBLOCK));
      left_ = entry.size;
      return {};
    }
    ++next_;
    return entry.size == 0 ? Result<>{} : write(entry.content);
  }

  Result<> continue_file() {
    const Entry& entry = next_->second;
    const auto changed = [&] {
      return fail(Code::kConflict, "{} changed while it was being read", entry.origin);
    };
    const auto count = read_some(file_, std::span{buffer_}.first(std::min<uint64_t>(left_, buffer_.size())));
    if (!count) return while_doing(entry.origin, count.error());
    if (*count == 0) return changed();
    TRY(write(std::string_view{buffer_}.substr(0, *count)));
    left_ -= *count;
    if (left_ != 0) return {};

    struct stat status{};
    if (::fstat(file_.get(), &status) < 0) return errno_error("{}", entry.origin);
    if (Entry::of(status, entry.origin) != entry) return changed();
    file_.reset();
    ++next_;
    return {};
  }

  Result<> write(std::string_view bytes) {
    return check(archive_write_data(writer_, std::to_address(bytes.begin()), bytes.size()));
  }

  std::shared_ptr<const Entries> entries_;
  Entries::const_iterator next_;
  archive* writer_ = nullptr;
  Fd file_;
  uint64_t left_ = 0;  // Of that file.
  std::string buffer_ = std::string(kPiece, '\0');
  std::string piece_;
  bool ended_ = false;
  bool abandoned_ = false;
};

Result<Upload> measure(const std::shared_ptr<const Entries>& entries, std::string label) {
  Upload upload{.label = std::move(label), .open = [entries]() -> Reader {
                  return [stream = std::make_shared<TarStream>(entries)] { return stream->read(); };
                }};
  Sha256 hash;
  for (const Reader read = upload.open();;) {
    TRY(const std::string_view piece, read());
    if (piece.empty()) break;
    hash.add(piece);
    upload.size += piece.size();
  }
  upload.key = "sha256:" + hash.finish();
  return upload;
}

}  // namespace

Entry Entry::of(const struct stat& status, std::string origin) {
  if (!S_ISREG(status.st_mode)) return {.mode = status.st_mode};
  return {.mode = status.st_mode,
          .size = static_cast<uint64_t>(status.st_size),
          .origin = std::move(origin),
          .modified = {status.st_mtim.tv_sec, status.st_mtim.tv_nsec}};
}

Result<std::string> Archives::add(Entries entries, std::string label) {
  for (const Archive& archive : archives_) {
    if (*archive.entries == entries) return archive.upload.key;
  }
  auto shared = std::make_shared<const Entries>(std::move(entries));
  TRY(Upload upload, measure(shared, std::move(label)));
  archives_.push_back({.entries = std::move(shared), .upload = std::move(upload)});
  return archives_.back().upload.key;
}

std::vector<Upload> Archives::uploads() const {
  std::vector<Upload> distinct;
  for (const Archive& archive : archives_) {
    const Upload& upload = archive.upload;
    if (std::ranges::find(distinct, upload.key, &Upload::key) == distinct.end()) distinct.push_back(upload);
  }
  return distinct;
}

}  // namespace airlock::dockerfile
