// `cp` out of a sandbox.
#include "cli/client/guest_files.h"
#include "cli/client/local_tree.h"
#include "cli/console.h"

namespace airlock::cli {
namespace fs = std::filesystem;
namespace {

// A guest can describe a tree without end.
constexpr int kDeepest = 128;
constexpr size_t kMostEntries = 1'000'000;
constexpr size_t kMostListedBytes = 64 * kMiB;  // The listings of a directory and of all above it.

size_t bytes_in(const std::vector<GuestEntry>& entries) {
  size_t bytes = 0;
  for (const GuestEntry& entry : entries) {
    bytes +=
        sizeof entry + entry.path.size() + entry.name.size() + entry.type.size() + entry.link_text.size();
  }
  return bytes;
}

struct Destination {
  Path directory;
  std::string name;  // Empty for the directory itself.
};

// The name comes from what the user typed, never from the guest.
Result<Destination> choose_destination(std::string_view from, Path to, bool is_directory) {
  std::error_code ignored;
  if (fs::is_directory(to, ignored)) return Destination{.directory = to, .name = name_to_copy(from)};
  if (!to.has_filename() && !is_directory) return fail(Code::kNotFound, "{} is not a directory", to.native());
  if (!to.has_filename()) to = to.parent_path();
  const fs::file_status status = fs::symlink_status(to, ignored);
  if (fs::exists(status) && !fs::is_regular_file(status)) {
    return fail(Code::kInvalid, "{} is a link or a special file; copy to - and redirect that", to.native());
  }
  return Destination{.directory = to.has_parent_path() ? to.parent_path() : ".", .name = to.filename()};
}

class Download {
 public:
  explicit Download(GuestFiles& guest) : guest_{guest} {}

  Task<Result<>> run(std::string from, Path to) {
    CO_TRY(GuestEntry entry, co_await guest_.stat(from));
    const bool is_directory = entry.type == "directory";
    if (entry.type != "file" && !is_directory)
      co_return fail(Code::kInvalid, "{} is not a file or a directory", from);
    CO_TRY(const Destination place,
           co_await disk_.run([&] { return choose_destination(from, to, is_directory); }));
    CO_TRY(const auto directory, co_await disk_.run([&] { return LocalDirectory::open(place.directory); }));
    if (place.name.empty()) co_return co_await copy_contents(entry.path, directory, 0);
    entry.name = place.name;
    co_return co_await copy_entry(std::move(entry), directory, 0);
  }

 private:
  Task<Result<>> copy_entry(GuestEntry entry, const LocalDirectory& into, int depth) {
    if (depth > kDeepest || ++entries_ > kMostEntries) {
      co_return fail(Code::kTooLarge, "cp stops at {} levels and {} entries", kDeepest, kMostEntries);
    }
    if (entry.type == "file") co_return co_await copy_file(entry, into);
    if (entry.type == "symlink")
      co_return co_await disk_.run([&] { return into.link(entry.name, entry.link_text); });
    if (entry.type != "directory") {
      complain(fmt::format("skipped {}, which is a special file", entry.path));
      co_return Result<>{};
    }
    CO_TRY(const auto inner, co_await disk_.run([&] { return into.enter(entry.name); }));
    CO_TRY(co_await copy_contents(entry.path, inner, depth + 1));
    co_return co_await disk_.run([&] { return inner.finish(entry.mode); });
  }

  Task<Result<>> copy_contents(const std::string& path, const LocalDirectory& into, int depth) {
    CO_TRY(auto entries, co_await guest_.list(path));
    const size_t bytes = bytes_in(entries);
    listed_bytes_ += bytes;
    if (listed_bytes_ > kMostListedBytes) {
      co_return fail(Code::kTooLarge, "cp stops at {} MiB of names in nested directories",
                     kMostListedBytes / kMiB);
    }
    for (GuestEntry& entry : entries) CO_TRY(co_await copy_entry(std::move(entry), into, depth));
    listed_bytes_ -= bytes;
    co_return Result<>{};
  }

  Task<Result<>> copy_file(const GuestEntry& entry, const LocalDirectory& into) {
    CO_TRY(auto draft, co_await disk_.run([&] { return into.draft(entry.name); }));
    CO_TRY(http::Client reply, co_await guest_.read(entry.path));
    for (;;) {
      const auto piece = co_await reply.read_piece();
      if (!piece) co_return while_doing("download " + entry.path, piece.error());
      if (piece->empty()) break;
      CO_TRY(co_await disk_.run([&] { return draft.write(*piece); }));
    }
    guest_.api().keep(std::move(reply));
    co_return co_await disk_.run([&] { return draft.commit(entry.mode); });
  }

  GuestFiles& guest_;
  Workers disk_{1};
  size_t entries_ = 0;
  size_t listed_bytes_ = 0;
};

Task<Result<>> download_to_output(GuestFiles& guest, std::string from) {
  CO_TRY(http::Client reply, co_await guest.read(from));
  for (;;) {
    const auto piece = co_await reply.read_piece();
    if (!piece) co_return while_doing("download " + from, piece.error());
    if (piece->empty()) co_return Result<>{};
    CO_TRY(co_await write_output(std::string{*piece}));
  }
}

}  // namespace

Task<Result<>> download(GuestFiles& guest, std::string from, Path to) {
  if (to.native() == kStandardStream) co_return co_await download_to_output(guest, std::move(from));
  co_return co_await Download{guest}.run(std::move(from), std::move(to));
}

}  // namespace airlock::cli
