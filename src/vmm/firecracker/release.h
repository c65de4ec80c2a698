// Fetching Firecracker's official release.
#pragma once

#include <string>

#include "base/files.h"

namespace airlock::vmm {

// Where kFirecrackerRelease is. The checksum is ours, since one from the same server would prove little.
struct FirecrackerSource {
  std::string releases = "https://github.com/firecracker-microvm/firecracker/releases/download";
  std::string sha256 = "382a02a869e4d6d5cb14c40577f9545e8458021ea8b0b2d3fc10ec14d9c242e6";
};

// Leaves "firecracker" and "jailer" in `directory`. On failure there is no such directory, and the error says
// what to install by hand; it is kInvalid for a wrong checksum. Blocks.
Result<> fetch_firecracker(const FirecrackerSource& source, const Path& directory);

}  // namespace airlock::vmm
