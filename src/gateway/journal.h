// The decisions that the node has yet to take.
#pragma once

#include <vector>

#include "base/clock.h"
#include "model/egress/decision.h"

namespace airlock::gateway {

class Journal {
 public:
  explicit Journal(const Clock& clock) : clock_{clock} {}

  // Sets the time, and brings the texts within their limits.
  void record(egress::Decision decision);
  std::vector<egress::Decision> take();

  // Ends once for each batch: when it has its first decision.
  Task<> wait_for_news();
  void forget_listener() { announced_ = false; }

 private:
  const Clock& clock_;
  std::vector<egress::Decision> pending_;
  size_t allowed_ = 0;
  uint64_t dropped_ = 0;
  bool announced_ = false;
  Notifier changed_;
};

}  // namespace airlock::gateway
