// Disk space that is set aside in a file, so that a full disk cannot refuse the writes that would free it.
#pragma once

#include "base/files.h"

namespace airlock::store {

// Blocks; see Store.
class Reserve {
 public:
  explicit Reserve(Path path) : path_{std::move(path)} {}

  // Makes the reserve whole, if the disk has that much room to spare. Costs nothing while it is whole.
  void refill();

  // If the disk is full, gives it back enough for a few small transactions. Says whether it did.
  bool release_some();

 private:
  uint64_t room() const;

  Path path_;
  bool whole_ = false;
};

}  // namespace airlock::store
