// Snapshots. One that is not the tenant's is kNotFound.
//
//   creating --> ready --> deleted --> erased
//       `---------------------^
//
// A row is written before its content and erased after it, so it proves that content ours to remove. Only a
// ready snapshot is found, unless a call says otherwise.
#pragma once

#include "model/page.h"
#include "model/snapshot.h"
#include "store/database.h"

namespace airlock::store {

// As creating.
Result<> insert_snapshot(Database& db, const Snapshot& snapshot);

// Writes its content, sizes and time, and makes it ready.
Result<> complete_snapshot(Database& db, const Snapshot& snapshot);

Result<Snapshot> get_snapshot(Database& db, const TenantId& tenant, SnapshotId id);
Result<Snapshot> get_snapshot_in_any_state(Database& db, const TenantId& tenant, SnapshotId id);

// One of the sandbox's own, by its id or else the newest with that label; kConflict if that is yet to be
// taken.
Result<Snapshot> find_snapshot(Database& db, const TenantId& tenant, SandboxId sandbox,
                               const std::string& name);

// Newest first.
Result<Page<Snapshot>> list_snapshots(Database& db, const TenantId& tenant, const SnapshotFilter& filter,
                                      const PageRequest& page);

// With those that are still being created.
Result<int64_t> count_checkpoints(Database& db, const TenantId& tenant, SandboxId sandbox);

// kConflict if it is all there is of some sandbox.
Result<> delete_snapshot(Database& db, const TenantId& tenant, SnapshotId id);

// Deletes the sandbox's periodic snapshots, but for the `keep` newest.
Result<> trim_periodic_snapshots(Database& db, const TenantId& tenant, SandboxId sandbox, int64_t keep);

// Its content, if no other row has the same.
Result<std::optional<SnapshotId>> unshared_content(Database& db, const TenantId& tenant, SnapshotId id);
Result<> erase_snapshot(Database& db, const TenantId& tenant, SnapshotId id);

}  // namespace airlock::store
