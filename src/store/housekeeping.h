// The server's own queries, which span all tenants, or all of a shard's. No request leads to one.
#pragma once

#include "model/build.h"
#include "model/node.h"
#include "store/database.h"

namespace airlock::store {

// The content of every snapshot and layer that has a row, in any state.
Result<std::vector<StoredSnapshot>> all_snapshot_contents(Database& db);

struct DeadSnapshot {
  TenantId tenant;
  SnapshotId id;
};

// Marks as deleted the snapshots that have had their time, or whose capture came to nothing. Gives all that
// are deleted and that no unfinished operation needs; nothing can come to need those again.
Result<std::vector<DeadSnapshot>> find_dead_snapshots(Database& db);

// Ends as failed the builds in `state` that were opened at `opened_by` or before.
Result<> fail_builds(Database& db, BuildState state, Time opened_by, const std::string& reason, Time now);

// Erases a batch of what has had its time: tokens, idempotency keys, operations that ended 24 hours ago,
// expired sessions, API keys that have ended, events and audit entries. An open session of a sandbox that has
// its processes stays, so that its process can still be reached. Says whether there was anything to erase.
Result<bool> sweep(Database& db, Time now, Duration audit_lifetime);

}  // namespace airlock::store
