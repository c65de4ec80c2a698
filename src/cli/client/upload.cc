// `cp` into a sandbox.
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

#include "cli/client/guest_files.h"
#include "cli/console.h"

namespace airlock::cli {
namespace {

constexpr size_t kPiece = 256 * kKiB;
constexpr mode_t kPermissions = 0777;
constexpr mode_t kNewDirectoryMode = 0755;

// Well within what the API takes in one command.
constexpr size_t kBatchBytes = 100 * kKiB;
constexpr size_t kBatchWords = 600;

// The file routes make no links, and set no directory's mode. Each step is three arguments.
constexpr const char* kFinishingScript = R"(
  while [ $# -gt 0 ]; do
    if [ "$1" = link ]; then ln -sfT -- "$2" "$3"; else chmod -- "$2" "$3"; fi || exit
    shift 3
  done)";

using Status = struct stat;

Result<Status> examine(const Path& path, int flags) {
  Status status{};
  if (::fstatat(AT_FDCWD, path.c_str(), &status, flags) < 0) return errno_error("{}", path.native());
  return status;
}

Result<std::string> read_link(const Path& path) {
  std::error_code error;
  const Path target = std::filesystem::read_symlink(path, error);
  if (error) return system_failure(error.value(), path.native());
  return target.native();
}

class Upload {
 public:
  explicit Upload(GuestFiles& guest) : guest_{guest} {}

  Task<Result<>> run(Path from, std::string to) {
    const auto there = co_await guest_.stat(to);
    if (!there && there.error().code != Code::kNotFound) co_return Failure{there.error()};
    const bool into_directory = there && there->type == "directory";

    if (from.native() == kStandardStream) {
      if (into_directory || to.ends_with('/'))
        co_return fail(Code::kInvalid, "{} must name a file, not a directory", to);
      co_return co_await guest_.write(to, std::nullopt, std::nullopt, [this] { return next_of_input(); });
    }
    CO_TRY(const Status status, co_await disk_.run([&] { return examine(from, 0); }));
    const bool is_directory = S_ISDIR(status.st_mode);
    const std::string name = name_to_copy(from.native());
    if (into_directory || (to.ends_with('/') && !is_directory)) to = Path{to} / name;
    if (!is_directory) co_return co_await copy_file(from, to, status);

    // Commands do not read "~" as the file routes do, so from here on paths are absolute.
    CO_TRY(co_await guest_.make_directory(to));
    CO_TRY(const GuestEntry top, co_await guest_.stat(to));
    CO_TRY(co_await copy_contents(from, top.path));
    if (!into_directory || !name.empty()) CO_TRY(co_await set_mode(top.path, status));
    co_return co_await finish();
  }

 private:
  Task<Result<>> copy_contents(const Path& from, const Path& to) {
    CO_TRY(const Words names, co_await disk_.run([&] { return list_directory(from); }));
    for (const std::string& name : names) CO_TRY(co_await copy_entry(from / name, to / name));
    co_return Result<>{};
  }

  Task<Result<>> copy_entry(Path from, Path to) {
    CO_TRY(const Status status, co_await disk_.run([&] { return examine(from, AT_SYMLINK_NOFOLLOW); }));
    if (S_ISREG(status.st_mode)) co_return co_await copy_file(from, to, status);
    if (S_ISLNK(status.st_mode)) {
      CO_TRY(std::string target, co_await disk_.run([&] { return read_link(from); }));
      co_return co_await add_step({"link", std::move(target), to});
    }
    if (!S_ISDIR(status.st_mode)) {
      complain(fmt::format("skipped {}, which is a special file", from.native()));
      co_return Result<>{};
    }
    CO_TRY(co_await guest_.make_directory(to));
    CO_TRY(co_await copy_contents(from, to));
    co_return co_await set_mode(to, status);
  }

  Task<Result<>> copy_file(const Path& from, std::string to, Status status) {
    if (!S_ISREG(status.st_mode)) {
      co_return fail(Code::kInvalid, "{} is a special file; copy from - and redirect that", from.native());
    }
    CO_TRY(const Fd file, co_await disk_.run([&] { return open_file(from, O_RDONLY); }));
    // In chunks: the size of a log, or of a file in /proc, is not what reading it gives.
    auto written = co_await guest_.write(std::move(to), status.st_mode & kPermissions, std::nullopt,
                                         [&] { return next_of(file); });
    if (!written) co_return while_doing("upload " + from.native(), std::move(written).error());
    co_return Result<>{};
  }

  Task<Result<std::string_view>> next_of(const Fd& file) {
    piece_.resize(kPiece);
    CO_TRY(const size_t count, co_await disk_.run([&] { return read_some(file, piece_); }));
    co_return std::string_view{piece_}.substr(0, count);
  }

  Task<Result<std::string_view>> next_of_input() {
    CO_TRY(piece_, co_await read_input(kPiece));
    co_return piece_;
  }

  // Only after the directory's contents, which a mode may forbid writing.
  Task<Result<>> set_mode(std::string directory, Status status) {
    const mode_t mode = status.st_mode & kPermissions;
    if (mode == kNewDirectoryMode) co_return Result<>{};
    co_return co_await add_step({"mode", fmt::format("{:o}", mode), std::move(directory)});
  }

  Task<Result<>> add_step(Words step) {
    for (std::string& word : step) {
      step_bytes_ += word.size();
      steps_.push_back(std::move(word));
    }
    if (step_bytes_ < kBatchBytes && steps_.size() < kBatchWords) co_return Result<>{};
    co_return co_await finish();
  }

  Task<Result<>> finish() {
    if (steps_.empty()) co_return Result<>{};
    Words command{"sh", "-c", kFinishingScript, "sh"};
    std::ranges::move(std::exchange(steps_, {}), std::back_inserter(command));
    step_bytes_ = 0;
    co_return co_await guest_.run(std::move(command));
  }

  GuestFiles& guest_;
  Workers disk_{1};
  std::string piece_;
  Words steps_;
  size_t step_bytes_ = 0;
};

}  // namespace

Task<Result<>> upload(GuestFiles& guest, Path from, std::string to) {
  co_return co_await Upload{guest}.run(std::move(from), std::move(to));
}

}  // namespace airlock::cli
