#include "snapshot/cached_blobs.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <list>
#include <map>
#include <mutex>

#include "base/extents.h"
#include "base/text.h"
#include "snapshot/names.h"

namespace airlock::snapshot {
namespace {

// About what it takes on a disk, which also bounds the count of files.
uint64_t cost_of(const CachedRange& range) {
  return (range.length + kPageBytes - 1) / kPageBytes * kPageBytes;
}

std::optional<CachedRange> range_of(std::string_view name, uint64_t offset, uint64_t length) {
  if (!name.starts_with(kPacks) || length == 0) return std::nullopt;
  return CachedRange{std::string{name.substr(kPacks.size())}, offset, length};
}

// A file's time is its last use, for the next process. The kernel's own stamps are too coarse to order by.
void touch(const Fd& file) {
  std::array<timespec, 2> times{timespec{.tv_nsec = UTIME_OMIT}};
  ::clock_gettime(CLOCK_REALTIME, &times[1]);
  ::futimens(file.get(), times.data());
}

class Copies {
 public:
  Copies(Path directory, uint64_t most_bytes) : directory_{std::move(directory)}, most_bytes_{most_bytes} {}

  // Comes first. Leaves alone the files that it did not name.
  Result<> take_over() {
    TRY(make_directories(directory_.parent_path()));
    TRY(make_directory(directory_, 0700));
    if (::access(directory_.c_str(), R_OK | W_OK | X_OK) < 0)
      return errno_error("use {}", directory_.native());
    TRY(const auto files, list_directory(directory_));
    std::multimap<std::pair<time_t, long>, CachedRange> by_age;
    for (const std::string& file : files) {
      const auto range = CachedRange::parse(file);
      struct stat status{};
      if (!range || ::lstat((directory_ / file).c_str(), &status) < 0) continue;
      if (std::cmp_equal(status.st_size, range->length)) {
        by_age.emplace(std::pair{status.st_mtim.tv_sec, status.st_mtim.tv_nsec}, *range);
      } else {
        remove_file(*range);
      }
    }
    for (const auto& [time, range] : by_age) {
      if (!admit(range, true)) remove_file(range);
    }
    return {};
  }

  bool read(const CachedRange& wanted, std::span<char> buffer) {
    const std::optional<CachedRange> copy = find(wanted);
    if (!copy) return false;
    const auto file = open_file(directory_ / copy->file_name(), O_RDONLY | O_NOFOLLOW);
    if (!file || !read_at(*file, wanted.offset - copy->offset, buffer)) {
      settle(*copy, false);
      return false;
    }
    touch(*file);
    return true;
  }

  void add(const CachedRange& range, std::string_view bytes) {
    if (!admit(range, false)) return;
    const auto file = open_file(directory_ / range.file_name(), O_WRONLY | O_CREAT | O_NOFOLLOW);
    const bool is_written = file && write_at(*file, 0, bytes);
    if (is_written) touch(*file);
    settle(range, is_written);
  }

  void forget(const std::string& pack) {
    const std::scoped_lock lock{mutex_};
    auto entry = entries_.lower_bound({.pack = pack});
    while (entry != entries_.end() && entry->first.pack == pack) evict(entry++);
  }

 private:
  struct Entry {
    std::list<const CachedRange*>::iterator turn;
    bool is_ready = false;
  };
  using Entries = std::map<CachedRange, Entry>;

  std::optional<CachedRange> find(const CachedRange& wanted) {
    const std::scoped_lock lock{mutex_};
    for (auto entry = entries_.lower_bound({.pack = wanted.pack}); entry != entries_.end(); ++entry) {
      const CachedRange& copy = entry->first;
      if (copy.pack != wanted.pack || copy.offset > wanted.offset) break;
      if (!entry->second.is_ready || copy.offset + copy.length < wanted.offset + wanted.length) continue;
      by_use_.splice(by_use_.end(), by_use_, entry->second.turn);
      return copy;
    }
    return std::nullopt;
  }

  // Makes room for it. False if it is there already, or could never fit.
  bool admit(const CachedRange& range, bool is_ready) {
    const std::scoped_lock lock{mutex_};
    if (cost_of(range) > most_bytes_ || entries_.contains(range)) return false;
    while (bytes_ + cost_of(range) > most_bytes_) evict(entries_.find(*by_use_.front()));
    const auto entry = entries_.emplace(range, Entry{.is_ready = is_ready}).first;
    entry->second.turn = by_use_.insert(by_use_.end(), &entry->first);
    bytes_ += cost_of(range);
    return true;
  }

  // It may have been evicted meanwhile.
  void settle(const CachedRange& range, bool is_whole) {
    const std::scoped_lock lock{mutex_};
    const auto entry = entries_.find(range);
    if (entry == entries_.end()) {
      remove_file(range);
    } else if (is_whole) {
      entry->second.is_ready = true;
    } else {
      evict(entry);
    }
  }

  void evict(Entries::iterator entry) {
    remove_file(entry->first);
    bytes_ -= cost_of(entry->first);
    by_use_.erase(entry->second.turn);
    entries_.erase(entry);
  }

  void remove_file(const CachedRange& range) const { ::unlink((directory_ / range.file_name()).c_str()); }

  const Path directory_;
  const uint64_t most_bytes_;
  std::mutex mutex_;
  Entries entries_;
  std::list<const CachedRange*> by_use_;  // The least recent first.
  uint64_t bytes_ = 0;
};

class CachedBlobs final : public Blobs {
 public:
  CachedBlobs(std::unique_ptr<Blobs> real, std::unique_ptr<Copies> copies)
      : real_{std::move(real)}, copies_{std::move(copies)} {}

  Result<> put(std::span<const Blob> blobs) override {
    TRY(real_->put(blobs));
    for (const Blob& blob : blobs) {
      if (const auto range = range_of(blob.name, 0, blob.content.size())) copies_->add(*range, blob.content);
    }
    return {};
  }

  Result<size_t> get(const std::string& name, uint64_t offset, std::span<char> buffer) override {
    const auto range = range_of(name, offset, buffer.size());
    if (range && copies_->read(*range, buffer)) return buffer.size();
    TRY(const size_t count, real_->get(name, offset, buffer));
    if (range && count == buffer.size()) copies_->add(*range, {buffer.data(), count});
    return count;
  }

  Result<uint64_t> remove(std::span<const std::string> names) override {
    for (const std::string& name : names) forget(name);
    return real_->remove(names);
  }

  void forget(const std::string& name) override {
    if (name.starts_with(kPacks)) copies_->forget(name.substr(kPacks.size()));
  }

  Blobs& uncached() override { return *real_; }
  Result<std::vector<std::string>> list(std::string_view prefix) override { return real_->list(prefix); }
  Result<std::vector<BlobInfo>> describe(std::string_view prefix, size_t most) override {
    return real_->describe(prefix, most);
  }
  Result<uint64_t> size_of(const std::string& name) override { return real_->size_of(name); }
  Result<uint64_t> sweep() override { return real_->sweep(); }

 private:
  const std::unique_ptr<Blobs> real_;
  const std::unique_ptr<Copies> copies_;
};

}  // namespace

std::string CachedRange::file_name() const { return fmt::format("{}@{}@{}", pack, offset, length); }

std::optional<CachedRange> CachedRange::parse(std::string_view file_name) {
  const std::vector<std::string_view> words = split(file_name, '@');
  if (words.size() != 3) return std::nullopt;
  CachedRange range{.pack = std::string{words[0]},
                    .offset = parse_number<uint32_t>(words[1]).value_or(0),
                    .length = parse_number<uint32_t>(words[2]).value_or(0)};
  if (range.length == 0 || range.file_name() != file_name || !folder_of(std::string{kPacks} + range.pack)) {
    return std::nullopt;
  }
  return range;
}

Result<std::unique_ptr<Blobs>> cache_packs(std::unique_ptr<Blobs> real, const Path& directory,
                                           uint64_t most_bytes) {
  auto copies = std::make_unique<Copies>(std::filesystem::absolute(directory), most_bytes);
  if (auto taken = copies->take_over(); !taken) return while_doing("open the bucket's cache", taken.error());
  return std::make_unique<CachedBlobs>(std::move(real), std::move(copies));
}

}  // namespace airlock::snapshot
