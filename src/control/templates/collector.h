// Removes what builds have left, once nothing needs it and the budget has no room for it: see eviction.h.
//
// The database says what tags, sandboxes and snapshots need. A task says what it needs with a pin, which it
// takes before it writes a row, or under hold_off() when it reads one.
#pragma once

#include <map>
#include <memory>

#include "base/clock.h"
#include "control/chore.h"
#include "model/build.h"
#include "store/stock.h"

namespace airlock::store {
class Store;
}

namespace airlock::control {

class Collector {
 public:
  using Pin = std::shared_ptr<const void>;

  Collector(const Executor& executor, store::Store& store, Node& node, Clock& clock, uint64_t budget)
      : store_{store}, node_{node}, clock_{clock}, budget_{budget}, tasks_{executor} {}

  // Nothing is chosen to go while this is held.
  Task<Mutex::Lock> hold_off() { return choosing_.lock(); }

  // Each counts as a use, and costs no query.
  Pin pin(store::StockId id);
  Pin pin_layer(const TenantId& tenant, SnapshotId id);
  std::shared_ptr<const Release> pin_release(const TenantId& tenant, Release release);

  // Something may have lost its last use, or the cache may have grown.
  void collect_soon();

  // Collects once more, so that the latest uses are recorded.
  Task<> shut_down();

 private:
  struct Use {
    Pin::weak_type pin;
    Time time;
  };

  Task<Result<>> collect();
  Task<Result<std::vector<StoredSnapshot>>> choose();
  Task<Result<>> erase(StoredSnapshot layer);

  store::Store& store_;
  Node& node_;
  Clock& clock_;
  uint64_t budget_;
  std::map<store::StockId, Use> uses_;  // What is pinned, or has been since the last round.
  Mutex choosing_;
  Chore collecting_;
  TaskGroup tasks_;
};

}  // namespace airlock::control
