// The disks that builds have captured, and the steps and notes of the build cache.
//
//   creating --> ready --> deleted --> erased
//       `---------------------^
//
// As with a snapshot, a layer's row is written before its content and erased after it. See stock.h for its
// end.
#pragma once

#include "model/node.h"
#include "model/run_defaults.h"
#include "store/database.h"

namespace airlock::store {

struct CachedStep {
  SnapshotId layer;
  uint64_t size_bytes = 0;
  RunDefaults defaults;
};

// As creating.
Result<> insert_layer(Database& db, const TenantId& tenant, SnapshotId id);

// Makes it ready, once `request` has been carried out.
Result<> complete_layer(Database& db, const CaptureRequest& request, const SnapshotSize& size);

// Each replaces what the key had.
Result<> put_step(Database& db, const TenantId& tenant, const std::string& key, SnapshotId layer,
                  const RunDefaults& defaults);
Result<> put_note(Database& db, const TenantId& tenant, const std::string& key, std::string text, Time now);

Result<std::optional<CachedStep>> find_step(Database& db, const TenantId& tenant, const std::string& key);
Result<std::optional<std::string>> find_note(Database& db, const TenantId& tenant, const std::string& key);

}  // namespace airlock::store
