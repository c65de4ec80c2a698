#include "node/cache.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <map>

namespace airlock::node {
namespace {

uint64_t bytes_under(const Path& path) {
  struct stat status{};
  if (::lstat(path.c_str(), &status) < 0) return 0;
  uint64_t bytes = status.st_blocks * S_BLKSIZE;
  if (!S_ISDIR(status.st_mode)) return bytes;
  for (const std::string& name : list_directory(path).value_or(std::vector<std::string>{})) {
    bytes += bytes_under(path / name);
  }
  return bytes;
}

}  // namespace

bool touch(const Path& entry) { return ::utimensat(AT_FDCWD, entry.c_str(), nullptr, 0) == 0; }

Result<std::vector<Cached>> newest_first(const Path& directory) {
  TRY(const auto names, list_directory(directory));
  std::multimap<std::filesystem::file_time_type, std::string, std::greater<>> by_use;
  for (const std::string& name : names) {
    std::error_code gone;
    if (!is_symlink(directory / name, gone)) by_use.emplace(last_write_time(directory / name, gone), name);
  }
  std::vector<Cached> entries;
  entries.reserve(by_use.size());
  for (const auto& [used, name] : by_use) entries.push_back({name, bytes_under(directory / name)});
  return entries;
}

std::vector<std::string> surplus(const std::vector<Cached>& entries, const std::set<std::string>& useful,
                                 uint64_t budget) {
  std::vector<std::string> names;
  uint64_t total = 0;
  for (const auto& [name, bytes] : entries) {
    if (useful.contains(name)) total += bytes;
    if (!useful.contains(name) || total > budget) names.push_back(name);
  }
  return names;
}

}  // namespace airlock::node
