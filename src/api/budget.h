// A quantity that requests share: bytes of memory, or a number of sockets.
#pragma once

#include <memory>

#include "base/task.h"

namespace airlock::api {

// Must outlive its shares.
class Budget {
 public:
  using Share = std::shared_ptr<void>;  // Given back when dropped.

  explicit Budget(size_t total) : left_{total} {}

  // Nothing if too little is left.
  std::optional<Share> try_take(size_t amount);

  // Waits in the order of arrival, so that small takers cannot starve a large one. Has no deadline.
  Task<Result<Share>> take(size_t amount);

 private:
  size_t left_;
  Mutex turns_;
  Notifier returned_;
};

}  // namespace airlock::api
