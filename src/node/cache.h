// Directories whose entries can be made again, and go when they have not been used for longest.
#pragma once

#include <set>

#include "base/files.h"

namespace airlock::node {

struct Cached {
  std::string name;
  uint64_t bytes = 0;  // Of the disk.
};

// Whether the entry is there. Its time then records this use. Blocks.
bool touch(const Path& entry);

// The files and directories in `directory`, and not the links. Blocks.
Result<std::vector<Cached>> newest_first(const Path& directory);

// The names of those that are not `useful`, and of those that no longer fit once the earlier ones have had
// their share of `budget`.
std::vector<std::string> surplus(const std::vector<Cached>& entries, const std::set<std::string>& useful,
                                 uint64_t budget);

}  // namespace airlock::node
