// Keeps a reserve free on the disk that holds the node's files.
//
// A guest that meets a full disk gets I/O errors, and its file system may not recover. So while less than the
// reserve is free, guests are frozen; and nothing that the node does itself may eat into it.
#pragma once

#include <functional>

#include "base/clock.h"
#include "base/files.h"
#include "base/loop.h"

namespace airlock::node {

Result<uint64_t> free_bytes(const Path& directory);

class DiskGuard {
 public:
  using Gauge = std::function<Result<uint64_t>()>;  // The free bytes. Blocks.

  // A reserve of 0 turns the guard off.
  DiskGuard(Gauge gauge, uint64_t reserve, Clock& clock, Workers& workers)
      : gauge_{std::move(gauge)}, reserve_{reserve}, clock_{clock}, workers_{workers} {}

  // Whether guests have to be frozen.
  bool low() const { return low_; }
  Failure too_low() const;
  Task<Result<>> until_low() const;  // Ends with too_low().

  // Ends once low() has changed. The kernel has no event for this, so it looks once a second, and more often
  // as the reserve comes nearer.
  Task<> wait_for_change();

  // kNoSpace unless `bytes` can be written with the reserve left free. Blocks, and any thread may call it.
  Result<> check_room(uint64_t bytes) const;

 private:
  Gauge gauge_;
  uint64_t reserve_;
  Clock& clock_;
  Workers& workers_;
  bool low_ = false;
  mutable Notifier changed_;
};

}  // namespace airlock::node
