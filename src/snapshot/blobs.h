// Where the store keeps its bytes: named blobs that are written once, whole.
#pragma once

#include <memory>

#include "base/files.h"

namespace airlock::snapshot {

class Blobs {
 public:
  virtual ~Blobs() = default;
};

// Makes `directory` if it is missing, for its owner alone.
Result<std::unique_ptr<Blobs>> open_directory_blobs(const Path& directory);

}  // namespace airlock::snapshot
