#include "cli/maintenance/archive_writer.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <zstd.h>

#include <algorithm>
#include <ctime>

#include "base/extents.h"
#include "cli/maintenance/layout.h"
#include "launcher/privileges.h"

namespace airlock::cli::maintenance {
namespace {

constexpr int kCompressionLevel = 1;  // Snapshots, which are encrypted, gain nothing from more.

using Header = std::unique_ptr<archive_entry, decltype(&archive_entry_free)>;

// With the owner and the mode that a restore gives it, for whoever reads the archive with tar.
Header header_of(const std::string& name, mode_t type, uint64_t size) {
  Header header{archive_entry_new(), &archive_entry_free};
  const uid_t owner = name.starts_with(kStateEntry) ? launcher::kServerUid : 0;
  archive_entry_set_pathname(header.get(), name.c_str());
  archive_entry_set_mode(header.get(),
                         type | (type == S_IFDIR ? 0700 : place_of(name).value_or(Place{}).mode));
  archive_entry_set_uid(header.get(), owner);
  archive_entry_set_gid(header.get(), owner);
  archive_entry_set_mtime(header.get(), std::time(nullptr), 0);
  archive_entry_set_size(header.get(), static_cast<la_int64_t>(size));
  return header;
}

// In whole mebibytes, so that a guest cannot make the list long. A restore finds the smaller holes again.
Result<Extents> coarse_extents(const Fd& file, uint64_t size) {
  TRY(const Extents exact, data_extents(file));
  Extents coarse;
  for (const Extent& extent : exact) {
    const uint64_t begin = std::min(size, extent.offset / kMiB * kMiB);
    append(coarse, {begin, std::min(size, (extent.end() + kMiB - 1) / kMiB * kMiB) - begin});
  }
  return coarse;
}

}  // namespace

struct ArchiveWriter::State {
  Result<> compress(std::string_view bytes, ZSTD_EndDirective directive) {
    ZSTD_inBuffer in{.src = std::to_address(bytes.begin()), .size = bytes.size()};
    while (true) {
      ZSTD_outBuffer out{.dst = packed.data(), .size = packed.size()};
      const size_t unflushed = ZSTD_compressStream2(zstd.get(), &out, &in, directive);
      if (ZSTD_isError(unflushed) != 0)
        return fail(Code::kInternal, "zstd: {}", ZSTD_getErrorName(unflushed));
      TRY(output({packed.data(), out.pos}));
      if (directive == ZSTD_e_end ? unflushed == 0 : in.pos == in.size) return {};
    }
  }

  // A failure is left for check() to find: once libarchive has heard of one, freeing it leaks.
  static la_ssize_t take(archive* /*tar*/, void* self, const void* bytes, size_t count) {
    State& state = *static_cast<State*>(self);
    if (state.output && state.written)
      state.written = state.compress({static_cast<const char*>(bytes), count}, ZSTD_e_continue);
    return static_cast<la_ssize_t>(count);
  }

  Result<> check(bool succeeded) const {
    if (succeeded || !written) return written;
    const char* const words = archive_error_string(tar.get());
    return fail(Code::kInternal, "write the archive: {}", words != nullptr ? words : "it failed");
  }

  Result<> begin(const Header& header) const {
    return check(archive_write_header(tar.get(), header.get()) == ARCHIVE_OK);
  }
  Result<> put(std::string_view bytes) const {
    return check(std::cmp_equal(archive_write_data(tar.get(), std::to_address(bytes.begin()), bytes.size()),
                                bytes.size()));
  }
  Result<> end() const { return check(archive_write_finish_entry(tar.get()) == ARCHIVE_OK); }

  Output output;
  Result<> written;
  std::string packed = std::string(kMiB, '\0');
  std::string piece = std::string(kMiB, '\0');
  std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> zstd{ZSTD_createCCtx(), &ZSTD_freeCCtx};
  std::unique_ptr<archive, decltype(&archive_write_free)> tar{archive_write_new(), &archive_write_free};
};

ArchiveWriter::ArchiveWriter(std::unique_ptr<State> state) : state_{std::move(state)} {}
ArchiveWriter::ArchiveWriter(ArchiveWriter&&) noexcept = default;

// libarchive marks the end when it is freed, and only the last stretch may have that mark.
ArchiveWriter::~ArchiveWriter() {
  if (state_) state_->output = nullptr;
}

Result<ArchiveWriter> ArchiveWriter::open(Output output) {
  auto state = std::make_unique<State>();
  state->output = std::move(output);
  ZSTD_CCtx_setParameter(state->zstd.get(), ZSTD_c_compressionLevel, kCompressionLevel);
  ZSTD_CCtx_setParameter(state->zstd.get(), ZSTD_c_checksumFlag, 1);
  archive* const tar = state->tar.get();
  TRY(state->check(archive_write_set_format_pax_restricted(tar) == ARCHIVE_OK &&
                   archive_write_set_format_option(tar, "pax", "hdrcharset", "BINARY") == ARCHIVE_OK &&
                   archive_write_set_bytes_per_block(tar, 0) == ARCHIVE_OK &&
                   archive_write_open(tar, state.get(), nullptr, &State::take, nullptr) == ARCHIVE_OK));
  return ArchiveWriter{std::move(state)};
}

Result<> ArchiveWriter::add_text(const std::string& name, std::string_view content) {
  TRY(state_->begin(header_of(name, S_IFREG, content.size())));
  TRY(state_->put(content));
  return state_->end();
}

Result<> ArchiveWriter::add_directory(const std::string& name) {
  TRY(state_->begin(header_of(name, S_IFDIR, 0)));
  return state_->end();
}

Result<> ArchiveWriter::add_link(const std::string& name, const std::string& target) {
  const Header header = header_of(name, S_IFLNK, 0);
  archive_entry_set_symlink(header.get(), target.c_str());
  TRY(state_->begin(header));
  return state_->end();
}

Result<> ArchiveWriter::add_file(const std::string& name, const Path& source) {
  TRY(const Fd file, open_file(source, O_RDONLY | O_NOFOLLOW | O_NONBLOCK));
  struct stat status{};
  if (::fstat(file.get(), &status) < 0) return errno_error("examine {}", name);
  if (!S_ISREG(status.st_mode)) return fail(Code::kInvalid, "{} is not a regular file", name);
  const auto size = static_cast<uint64_t>(status.st_size);
  TRY(const Extents data, coarse_extents(file, size));

  const Header header = header_of(name, S_IFREG, size);
  for (const auto& [offset, length] : data)
    archive_entry_sparse_add_entry(header.get(), static_cast<la_int64_t>(offset),
                                   static_cast<la_int64_t>(length));
  if (data.empty() && size > 0) archive_entry_sparse_add_entry(header.get(), status.st_size, 0);
  TRY(state_->begin(header));

  // libarchive wants to be handed the holes too, but does not look at them.
  auto next = data.begin();
  for (uint64_t offset = 0; offset < size; offset += kMiB) {
    const std::span piece{state_->piece.data(), std::min(kMiB, size - offset)};
    if (next != data.end() && offset >= next->end()) ++next;
    if (next != data.end() && offset >= next->offset) {
      if (const auto read = read_at(file, offset, piece); !read) return while_doing(name, read.error());
    }
    TRY(state_->put({piece.data(), piece.size()}));
  }
  return state_->end();
}

Result<> ArchiveWriter::finish(Then then) {
  if (then == Then::kNothing) TRY(state_->check(archive_write_close(state_->tar.get()) == ARCHIVE_OK));
  return state_->compress("", ZSTD_e_end);
}

}  // namespace airlock::cli::maintenance
