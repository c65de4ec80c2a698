#include "cli/maintenance/moment.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <thread>

#include "base/defer.h"
#include "base/extents.h"
#include "cli/maintenance/layout.h"
#include "cli/maintenance/survey.h"
#include "store/maintenance.h"

namespace airlock::cli::maintenance {
namespace {

using Steady = std::chrono::steady_clock;

constexpr Duration kLongestStandstill = 3s;  // A server's write would fail after five.

// What is needed comes after what needs it, so a snapshot that is stored meanwhile is whole or absent.
constexpr std::array kFolders{"lives", "snapshots/manifests", "snapshots/packs", "snapshots/keys", "bases"};

Result<std::vector<std::string>> list_if_there(const Path& directory) {
  auto names = list_directory(directory);
  if (!names && names.error().code == Code::kNotFound) return {};
  return names;
}

class Links {
 public:
  Links(Path state, Path stage) : state_{std::move(state)}, stage_{std::move(stage)} {}

  // Links what is there now, and is quick about what an earlier call has linked.
  Result<Sources> take(Steady::time_point deadline) {
    Sources held;
    for (const char* const folder : kFolders) {
      TRY(const Sources listed, list_sources(state_, folder, kStateEntry));
      std::vector<Path> gone;
      for (const auto& [name, source] : listed) {
        if (Steady::now() > deadline)
          return fail(Code::kTimeout, "there are too many files to hold the server up for; stop it first");
        TRY(const auto second, link(source));
        if (second) held[name] = *second;
        // A life or a base goes by one rename, and half of it would be of no use.
        if (!second && source.parent_path() != state_ / folder) gone.push_back(Path{name}.parent_path());
      }
      for (const Path& directory : gone)
        std::erase_if(held, [&](const auto& entry) { return Path{entry.first}.parent_path() == directory; });
    }
    return held;
  }

 private:
  // Nothing if it has gone. A link keeps its inode's number from being used again.
  Result<std::optional<Path>> link(const Path& source) {
    struct stat status{};
    if (::lstat(source.c_str(), &status) == 0) {
      if (const auto known = linked_.find(status.st_ino); known != linked_.end()) return known->second;
      const Path second = stage_ / std::to_string(++count_);
      if (::link(source.c_str(), second.c_str()) == 0 && ::lstat(second.c_str(), &status) == 0)
        return linked_[status.st_ino] = second;
    }
    const int number = errno;
    if (number == ENOENT && file_exists(stage_)) return std::nullopt;
    if (number == EXDEV) return fail(Code::kUnsupported, "state/ spans file systems; stop the server first");
    return system_failure(number, "hold on to " + source.native());
  }

  Path state_;
  Path stage_;
  std::map<ino_t, Path> linked_;
  size_t count_ = 0;
};

Result<Duration> modified_at(const Fd& file) {
  struct stat status{};
  if (::fstat(file.get(), &status) < 0) return errno_error("examine a disk");
  return std::chrono::seconds{status.st_mtim.tv_sec} + std::chrono::nanoseconds{status.st_mtim.tv_nsec};
}

// False if the disk was written to meanwhile.
Result<bool> try_copy(const Fd& disk, const Fd& copy, const Path& place, uint64_t reserve) {
  // A write within the same tick as the last one would not move the time, so that tick has to be over.
  TRY(const Duration before, modified_at(disk));
  const Duration tick = before % 1s == 0s ? 1s : 20ms;
  const Duration age = std::chrono::system_clock::now().time_since_epoch() - before;
  std::this_thread::sleep_for(std::clamp<Duration>(2 * tick - age, 0s, 2 * tick));

  const off_t size = ::lseek(disk.get(), 0, SEEK_END);
  if (size < 0 || ::ftruncate(copy.get(), 0) < 0 || ::ftruncate(copy.get(), size) < 0)
    return errno_error("size a disk's copy");
  TRY(const Extents data, data_extents(disk));
  TRY(check_room(place, reserve + total_length(data)));
  std::string piece;
  for (const Extent& extent : data) {
    const uint64_t end = std::min<uint64_t>(extent.end(), size);
    for (uint64_t offset = extent.offset; offset < end; offset += piece.size()) {
      if (modified_at(disk) != before) return false;
      piece.resize(std::min(end - offset, kMiB));
      TRY(read_at(disk, offset, piece));
      TRY(write_sparsely(copy, offset, piece));
    }
  }
  TRY(const Duration after, modified_at(disk));
  return after == before;
}

}  // namespace

Result<Sources> list_sources(const Path& root, const std::string& folder, std::string_view prefix) {
  Sources sources;
  const auto add = [&](const std::string& path) {
    const std::string name = std::string{prefix} + path;
    return place_of(name) && sources.emplace(name, root / path).second;
  };
  TRY(const auto names, list_if_there(root / folder));
  for (const std::string& name : names) {
    const std::string path = fmt::format("{}/{}", folder, name);
    std::error_code gone;
    if (add(path) || !is_directory(symlink_status(root / path, gone))) continue;
    TRY(const auto files, list_if_there(root / path));
    for (const std::string& file : files) add(fmt::format("{}/{}", path, file));
  }
  return sources;
}

Result<Sources> hold_moment(const Path& state, const Path& stage, bool is_live) {
  Links links{state, stage};
  if (is_live) TRY(links.take(Steady::time_point::max()));

  // Or a Ctrl-Z could keep the server from writing for as long as it lasts.
  const auto usual = std::signal(SIGTSTP, SIG_IGN);
  const Defer allow_stops{[&] { std::signal(SIGTSTP, usual); }};
  Sources sources;
  TRY(store::copy_at_a_standstill(state / kDatabaseFile, stage / kDatabaseFile, [&]() -> Result<> {
    if (is_live) {
      TRY(sources, links.take(Steady::now() + kLongestStandstill));
      return {};
    }
    for (const char* const folder : kFolders) {
      TRY(Sources listed, list_sources(state, folder, kStateEntry));
      sources.merge(listed);
    }
    return {};
  }));
  sources[std::string{kStateEntry} + kDatabaseFile] = stage / kDatabaseFile;
  return sources;
}

Result<> copy_while_unwritten(const Path& disk, const Path& copy, uint64_t reserve, Duration patience) {
  TRY(const Fd from, open_file(disk, O_RDONLY | O_NOFOLLOW | O_NONBLOCK));
  TRY(const Fd to, open_file(copy, O_WRONLY | O_CREAT | O_EXCL));
  if (::ioctl(to.get(), FICLONE, from.get()) == 0) return {};  // It holds writes off by itself.
  for (const auto deadline = Steady::now() + patience;;) {
    TRY(const bool is_whole, try_copy(from, to, copy.parent_path(), reserve));
    if (is_whole) return {};
    if (Steady::now() >= deadline) return fail(Code::kTimeout, "its guest kept writing to it");
  }
}

}  // namespace airlock::cli::maintenance
