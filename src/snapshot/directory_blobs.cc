// Each blob is a file. It is written and synced as a draft, and then linked under its name.
#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <mutex>
#include <set>

#include "base/defer.h"
#include "base/extents.h"
#include "base/id.h"
#include "snapshot/blobs.h"
#include "snapshot/names.h"

namespace airlock::snapshot {
namespace {

constexpr std::string_view kDrafts = ".drafts";

// The disk works on each piece while the next is copied, so little is left for the sync.
Result<> write_out(const Fd& file, std::string_view content) {
  for (size_t at = 0; at < content.size(); at += kMiB) {
    TRY(write_at(file, at, content.substr(at, kMiB)));
    ::sync_file_range(file.get(), static_cast<off_t>(at), kMiB, SYNC_FILE_RANGE_WRITE);
  }
  return {};
}

// Gives its size, or 0 if it was missing.
Result<uint64_t> remove_file(const Path& path) {
  struct stat status{};
  if (::lstat(path.c_str(), &status) == 0 && ::unlink(path.c_str()) == 0) return status.st_size;
  if (errno == ENOENT) return 0;
  return errno_error("remove {}", path.native());
}

class DirectoryBlobs final : public Blobs {
 public:
  explicit DirectoryBlobs(Path root) : root_{std::move(root)} {}

  Result<> put(std::span<const Blob> blobs) override {
    if (blobs.empty()) return {};
    std::vector<Draft> drafts;
    const Defer discard{[&] {
      for (const Draft& draft : drafts) ::unlink(draft.path.c_str());
    }};
    for (const Blob& blob : blobs) {
      TRY(std::string folder, folder_of(blob.name));
      TRY(make_folder(folder));
      Path path = root_ / kDrafts / (draft_prefix_ + Uuid::random().hex());
      TRY(Fd file, open_file(path, O_WRONLY | O_CREAT | O_EXCL));
      drafts.push_back({blob.name, std::move(folder), std::move(path), std::move(file)});
      if (auto written = write_out(drafts.back().file, blob.content); !written) {
        return while_doing(blob.name, written.error());
      }
    }
    // All are on their way by now, so one commit of the file system's journal can serve them all.
    for (const Draft& draft : drafts) {
      if (::fdatasync(draft.file.get()) < 0) return errno_error("sync {}", draft.name);
    }
    TRY(publish(std::span{drafts}.first(drafts.size() - 1)));
    return publish(std::span{drafts}.last(1));
  }

  Result<size_t> get(const std::string& name, uint64_t offset, std::span<char> buffer) override {
    TRY(folder_of(name));
    TRY(const Fd file, open_file(root_ / name, O_RDONLY));
    size_t done = 0;
    while (done < buffer.size()) {
      const ssize_t count =
          ::pread(file.get(), &buffer[done], buffer.size() - done, static_cast<off_t>(offset + done));
      if (count < 0 && errno == EINTR) continue;
      if (count < 0) return errno_error("read {}", name);
      if (count == 0) break;
      done += count;
    }
    return done;
  }

  Result<std::vector<std::string>> list(std::string_view prefix) override {
    TRY(const std::string folder, folder_of(prefix, true));
    // Every collection comes here, and list_directory would make a path of each name and sort them.
    DIR* const directory = ::opendir((root_ / folder).c_str());
    if (directory == nullptr && errno == ENOENT) return {};
    if (directory == nullptr) return errno_error("list {}", folder);
    const Defer close{[&] { ::closedir(directory); }};
    std::vector<std::string> names;
    while (true) {
      errno = 0;
      const dirent* const entry = ::readdir(directory);
      if (entry == nullptr && errno != 0) return errno_error("list {}", folder);
      if (entry == nullptr) return names;
      std::string name = folder + "/" + entry->d_name;
      if (entry->d_name[0] != '.' && name.starts_with(prefix)) names.push_back(std::move(name));
    }
  }

  Result<std::vector<BlobInfo>> describe(std::string_view prefix, size_t most) override {
    TRY(auto names, list(prefix));
    std::vector<BlobInfo> blobs;
    for (std::string& name : names) {
      if (blobs.size() == most) break;
      struct stat status{};
      if (::lstat((root_ / name).c_str(), &status) < 0) {
        if (errno == ENOENT) continue;
        return errno_error("examine {}", name);
      }
      // No version: a new file may have the inode and the time of one that was just removed.
      blobs.push_back({.name = std::move(name),
                       .size = static_cast<uint64_t>(status.st_size),
                       .stored_at = Time{std::chrono::seconds{status.st_mtim.tv_sec}}});
    }
    return blobs;
  }

  Result<uint64_t> size_of(const std::string& name) override {
    TRY(folder_of(name));
    struct stat status{};
    if (::lstat((root_ / name).c_str(), &status) == 0) return status.st_size;
    if (errno == ENOENT) return 0;
    return errno_error("examine {}", name);
  }

  Result<uint64_t> remove(std::span<const std::string> names) override {
    uint64_t freed = 0;
    std::set<std::string> folders;
    for (const std::string& name : names) {
      TRY(std::string folder, folder_of(name));
      TRY(const uint64_t size, remove_file(root_ / name));
      freed += size;
      folders.insert(std::move(folder));  // Even if it was missing: an earlier call may have failed to sync.
    }
    for (const std::string& folder : folders) {
      if (auto synced = sync_path(root_ / folder); !synced && synced.error().code != Code::kNotFound) {
        return Failure{synced.error()};
      }
    }
    return freed;
  }

  Result<uint64_t> sweep() override {
    TRY(const auto drafts, list_directory(root_ / kDrafts));
    uint64_t freed = 0;
    for (const std::string& draft : drafts) {
      if (draft.starts_with(draft_prefix_)) continue;
      TRY(const uint64_t size, remove_file(root_ / kDrafts / draft));
      freed += size;
    }
    return freed;
  }

 private:
  struct Draft {
    std::string name;
    std::string folder;
    Path path;
    Fd file;
  };

  Result<> make_folder(const std::string& folder) {
    const std::scoped_lock lock{mutex_};
    if (folders_.contains(folder)) return {};
    TRY(make_directory(root_ / folder, 0700));
    TRY(sync_path(root_));
    folders_.insert(folder);
    return {};
  }

  // A link, unlike a rename, never replaces.
  Result<> publish(std::span<const Draft> drafts) {
    std::set<std::string> folders;
    size_t linked = 0;
    Defer undo{[&] {
      for (const Draft& draft : drafts.first(linked)) ::unlink((root_ / draft.name).c_str());
    }};
    for (const Draft& draft : drafts) {
      const Path path = root_ / draft.name;
      if (::link(draft.path.c_str(), path.c_str()) < 0) return errno_error("store {}", draft.name);
      ++linked;
      folders.insert(draft.folder);
    }
    for (const std::string& folder : folders) TRY(sync_path(root_ / folder));
    undo.dismiss();
    return {};
  }

  const Path root_;
  const std::string draft_prefix_ = Uuid::random().hex() + ".";  // Tells our drafts from abandoned ones.
  std::mutex mutex_;
  std::set<std::string> folders_;  // Those known to be durable.
};

}  // namespace

Result<std::unique_ptr<Blobs>> open_directory_blobs(const Path& directory) {
  const bool is_new = !file_exists(directory);
  TRY(make_directory(directory, 0700));
  if (is_new) TRY(sync_path(directory / ".."));
  TRY(make_directory(directory / kDrafts, 0700));

  // A process that was killed may have linked or removed a blob and not synced. We are about to rely on both.
  TRY(const auto folders, list_directory(directory));
  for (const std::string& folder : folders) {
    if (folder_of(folder + "/", true)) TRY(sync_path(directory / folder));
  }
  return std::make_unique<DirectoryBlobs>(directory);
}

}  // namespace airlock::snapshot
