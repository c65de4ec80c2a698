// All that builds have left, as the collector sees it. These queries span all tenants.
#pragma once

#include "model/node.h"
#include "store/database.h"

namespace airlock::store {

struct StockId {
  enum class Kind { kNote, kRelease, kLayer };

  Kind kind = Kind::kLayer;
  TenantId tenant;
  std::string name;  // A key, a digest or a snapshot's id.

  auto operator<=>(const StockId&) const = default;
};

struct StockItem {
  StockId id;
  Time used_at;
  uint64_t stored_bytes = 0;
  int64_t depth = 0;         // Of a layer. Its descendants have more, and were not used after it.
  std::string layer;         // Of a release.
  bool is_reachable = true;  // Some key or name leads to it.
  bool is_needed = false;    // Of a release: a tag, a sandbox or a snapshot refers to it.
};

Result<std::vector<StockItem>> take_stock(Database& db);

// The use of a layer is one of its ancestors too.
Result<> record_use(Database& db, const StockId& id, Time time);

// A layer becomes deleted, and takes its step and its releases with it. What it stored counts for its
// children from then on, since they may keep that alive.
Result<> evict(Database& db, const StockId& id);

Result<std::vector<StoredSnapshot>> deleted_layers(Database& db);
Result<> erase_layer(Database& db, const StoredSnapshot& layer);

}  // namespace airlock::store
