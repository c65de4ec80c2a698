// A VMM's files, copied under the data directory.
//
// Jails run the copy, which holds nothing else, and which stays whole while the host's packages change.
#pragma once

#include <map>
#include <string>

#include "base/files.h"
#include "launcher/protocol.h"

namespace airlock::vmm {

struct Installation {
  launcher::Build build;  // Numbered after the files that it came from.
  std::string version;
};

// Copies `files` (by their new names) to their build's directory in `parent`, unless that is there already.
// Earlier builds stay, for the snapshots that need them. Needs root.
Result<launcher::Build> install_files(const Path& parent, launcher::Build::Program program,
                                      const std::map<std::string, Path>& files);

}  // namespace airlock::vmm
