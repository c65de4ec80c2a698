// Reads and follows a tenant's lifecycle events. The store writes them, with the changes that they tell of.
#pragma once

#include <map>
#include <vector>

#include "base/task.h"
#include "model/event.h"
#include "model/page.h"

namespace airlock::store {
class Store;
}

namespace airlock::control {

class Events {
 public:
  explicit Events(store::Store& store) : store_{store} {}

  // Oldest first. `limit` is as in a PageRequest. If there are more, `next_cursor` is the last one's `seq`.
  Task<Result<Page<LifecycleEvent>>> read(TenantId tenant, EventFilter filter, uint64_t limit);
  Task<Result<uint64_t>> last_seq(TenantId tenant);

  // Waits, with no deadline, until some match, and gives a page's worth. Cancelling it loses nothing.
  Task<Result<std::vector<LifecycleEvent>>> follow(TenantId tenant, EventFilter filter);

  // The store has just recorded some.
  void notice(const TenantId& tenant);

 private:
  struct Bell {
    uint64_t rung = 0;
    Notifier ringing;
  };

  store::Store& store_;
  std::map<TenantId, Bell> bells_;
  Mutex following_;  // So that a request waits behind one follower's query, however many there are.
};

}  // namespace airlock::control
