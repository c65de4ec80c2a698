// Blocking file operations. From the event loop, call them through Workers.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "base/fd.h"
#include "base/units.h"

namespace airlock {

using Path = std::filesystem::path;

Result<Fd> open_file(const Path& path, int flags, mode_t mode = 0600);
Result<std::string> read_file(const Path& path, size_t limit = 16 * kMiB);
bool file_exists(const Path& path);

// One write to a file that exists, as /proc and /sys expect.
Result<> write_setting(const Path& path, std::string_view value);

// After a crash the file holds the old content or the new, whole. Durable on return.
Result<> replace_file(const Path& path, std::string_view content, mode_t mode);

// Renames, and makes the rename durable. The caller has synced the content.
Result<> rename_durably(const Path& from, const Path& to);
Result<> sync_path(const Path& path);

// Gives a new directory exactly `mode`, whatever the umask. An existing one is left as it is.
Result<> make_directory(const Path& path, mode_t mode);
Result<> make_directories(const Path& path);

// The names in a directory, sorted.
Result<std::vector<std::string>> list_directory(const Path& path);

// Succeeds if there was nothing to remove. Follows no link.
Result<> remove_tree(const Path& path);

// Makes `to`, which must not exist, with exactly `mode`. Shares blocks where the file system can, and
// otherwise keeps the holes.
Result<> copy_sparse(const Path& from, const Path& to, mode_t mode);

}  // namespace airlock
