#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "builder/tar.h"

namespace airlock::builder {
namespace {

constexpr int kBlockBytes = 64 * kKiB;

using Header = std::unique_ptr<archive_entry, decltype(&archive_entry_free)>;

Header to_header(const Entry& entry, const std::string& name) {
  Header header{archive_entry_new(), &archive_entry_free};
  archive_entry_set_pathname(header.get(), name.empty() ? "." : name.c_str());
  archive_entry_set_mode(header.get(), entry.mode);
  archive_entry_set_uid(header.get(), entry.owner.uid);
  archive_entry_set_gid(header.get(), entry.owner.gid);
  archive_entry_set_mtime(header.get(), entry.modified.tv_sec, entry.modified.tv_nsec);
  archive_entry_set_size(header.get(), static_cast<la_int64_t>(entry.size));
  archive_entry_set_rdev(header.get(), entry.device);
  if (S_ISLNK(entry.mode)) archive_entry_set_symlink(header.get(), entry.link_text.c_str());
  for (const auto& [key, value] : entry.attributes) {
    archive_entry_xattr_add_entry(header.get(), key.c_str(), value.data(), value.size());
  }
  return header;
}

// libarchive then leaves out the rest, and takes a map that covers the whole file for none.
void note_data(archive_entry* header, const Fd& file, off_t size) {
  off_t end = 0;
  for (off_t begin = 0; (begin = ::lseek(file.get(), end, SEEK_DATA)) >= 0 && begin < size;) {
    end = std::min(::lseek(file.get(), begin, SEEK_HOLE), size);
    archive_entry_sparse_add_entry(header, begin, end - begin);
  }
  if (end < size) archive_entry_sparse_add_entry(header, size, 0);
  ::lseek(file.get(), 0, SEEK_SET);
}

}  // namespace

// Without the mark of an end, which would make it look whole.
void TarWriter::Abandon::operator()(archive* writer) const {
  archive_write_fail(writer);
  archive_write_free(writer);
}

Result<TarWriter> TarWriter::open(const Fd& output) {
  TarWriter writer;
  writer.archive_.reset(archive_write_new());
  archive* const raw = writer.archive_.get();
  if (archive_write_set_format_pax_restricted(raw) != ARCHIVE_OK ||
      archive_write_set_format_option(raw, "pax", "hdrcharset", "BINARY") != ARCHIVE_OK ||
      archive_write_set_bytes_per_block(raw, kBlockBytes) != ARCHIVE_OK ||
      archive_write_open_fd(raw, output.get()) != ARCHIVE_OK) {
    return writer.failure();
  }
  return writer;
}

Result<> TarWriter::add(const Tree& tree, const Entry& entry, const std::string& name) {
  const Header header = to_header(entry, name);
  bool has_content = entry.size > 0;
  if (entry.shared_inode) {
    if (const auto [first, is_new] = first_names_.emplace(*entry.shared_inode, name); !is_new) {
      archive_entry_set_hardlink(header.get(), first->second.c_str());
      archive_entry_set_size(header.get(), 0);
      has_content = false;
    }
  }
  Fd file;
  if (has_content) {
    TRY(file, open_file(tree.at(entry.path), O_RDONLY));
    note_data(header.get(), file, static_cast<off_t>(entry.size));
  }
  if (archive_write_header(archive_.get(), header.get()) < ARCHIVE_WARN) return failure();
  return file ? add_content(std::move(file), entry.size) : Result<>{};
}

Result<> TarWriter::add_deletion(const std::string& name) {
  if (archive_write_header(archive_.get(), to_header({.mode = S_IFCHR}, name).get()) < ARCHIVE_WARN)
    return failure();
  return {};
}

Result<> TarWriter::add_content(Fd file, uint64_t size) {
  const Input content = input_from(std::move(file));
  while (size > 0) {
    TRY(std::string_view piece, content());
    if (piece.empty()) break;
    piece = piece.substr(0, size);
    if (archive_write_data(archive_.get(), piece.data(), piece.size()) < 0) return failure();
    size -= piece.size();
  }
  return {};
}

Result<> TarWriter::finish() {
  if (archive_write_close(archive_.get()) != ARCHIVE_OK) return failure();
  return {};
}

Failure TarWriter::failure() const {
  const char* const words = archive_error_string(archive_.get());
  return fail(Code::kInternal, "write an archive: {}", words != nullptr ? words : "it failed");
}

}  // namespace airlock::builder
