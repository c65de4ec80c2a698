// Decides which builds run. Tenants take turns, so one with a long queue holds up another by one build at
// most.
#pragma once

#include <list>
#include <map>
#include <memory>

#include "base/task.h"
#include "model/tenant.h"

namespace airlock::control {

// Must outlive its places.
class Turns {
 public:
  struct Waiter {
    TenantId tenant;
    bool has_turn = false;
  };
  using Place = std::shared_ptr<const Waiter>;  // Dropping it ends the turn, or the wait.

  explicit Turns(size_t at_once) : free_{at_once} {}

  Place join(TenantId tenant);
  Task<> wait_for(const Waiter& place);

 private:
  void hand_out();

  size_t free_;
  std::list<Waiter> waiters_;
  std::map<TenantId, uint64_t> last_turns_;  // By the count of all turns so far.
  uint64_t count_ = 0;
  Notifier handed_out_;
};

}  // namespace airlock::control
