// Fetching Firecracker's official release.
#pragma once

#include <string>

#include "base/files.h"

namespace airlock::vmm {

inline constexpr std::string_view kFirecrackerReleases =
    "https://github.com/firecracker-microvm/firecracker/releases/download";

// Downloads kFirecrackerRelease from below `releases`, checks it against the checksum that is published
// beside it, and leaves "firecracker" and "jailer" in `directory`. On failure there is no such directory, and
// the error says what to install by hand. Blocks.
Result<> fetch_firecracker(const std::string& releases, const Path& directory);

}  // namespace airlock::vmm
