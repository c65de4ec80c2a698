// A VMM's files, copied under the data directory.
//
// Jails run the copy, which holds nothing else, and which stays whole while the host's packages change.
#pragma once

#include <map>
#include <string>

#include "base/files.h"

namespace airlock::vmm {

struct Installation {
  Path directory;  // Named after the files that it came from, so a new build gets a new one.
  std::string version;
};

// Copies `files` (by their new names) to a directory in `parent`, unless that is there already, and removes
// older copies of `name`. Needs root.
Result<Path> install_files(const Path& parent, std::string_view name,
                           const std::map<std::string, Path>& files);

}  // namespace airlock::vmm
