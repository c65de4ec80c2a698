// Finds, checks and deletes snapshots, and has the node remove what nothing needs any more. Every call treats
// another tenant's snapshot as a missing one.
#pragma once

#include <optional>

#include "base/clock.h"
#include "model/node.h"
#include "model/page.h"
#include "model/snapshot.h"

namespace airlock::store {
class Store;
}

namespace airlock::control {

class Snapshots {
 public:
  Snapshots(const Executor& executor, store::Store& store, Node& node, Clock& clock)
      : store_{store}, node_{node}, clock_{clock}, collector_{executor} {}

  Task<Result<Snapshot>> get(TenantId tenant, SnapshotId id);

  // Newest first.
  Task<Result<Page<Snapshot>>> list(TenantId tenant, SnapshotFilter filter, PageRequest page);

  // It is gone at once, and its content soon after the last operation that needs it. kConflict for the one
  // that a sandbox is suspended in.
  Task<Result<>> remove(TenantId tenant, SnapshotId id);

  // Reads all that a restore would need. Gives what is wrong with it, if anything is. They take turns, so
  // that captures and restores never wait behind them.
  static constexpr size_t kMostVerifications = 16;
  Task<Result<std::optional<std::string>>> verify(TenantId tenant, SnapshotId id);

  // Some snapshot may have lost its last use.
  void collect_soon();

  // Reports the node's snapshots that have no row, and keeps them.
  Task<Result<>> report_unknown();

  // In between, removal goes on in the background.
  void start();
  Task<> shut_down();

 private:
  Task<> keep_collecting();
  Task<> wait_until_wanted();
  Task<Result<>> collect();
  Task<Result<>> erase(TenantId tenant, SnapshotId id);

  store::Store& store_;
  Node& node_;
  Clock& clock_;
  bool wanted_ = true;
  bool stopping_ = false;
  Notifier changed_;
  Mutex verifying_;
  size_t verifications_ = 0;
  TaskGroup collector_;
};

}  // namespace airlock::control
