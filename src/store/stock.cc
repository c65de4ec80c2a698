#include "store/stock.h"

#include <set>

#include "store/columns.h"

namespace airlock::store {
namespace {

using enum StockId::Kind;

// Each gives a tenant, a name, and the next five fields of a StockItem.
constexpr std::pair<StockId::Kind, std::string_view> kShelves[] = {
    {kNote, "SELECT tenant, note_key, used_at, length(content), 0, '', 1 FROM build_notes"},
    {kRelease,
     "SELECT tenant, digest, used_at, 0, 0, layer_id, CASE WHEN "
     "EXISTS (SELECT 1 FROM template_releases t WHERE t.tenant = r.tenant AND t.digest = r.digest) OR "
     "EXISTS (SELECT 1 FROM images i WHERE i.tenant = r.tenant AND i.digest = r.digest) "
     "THEN 1 ELSE 0 END FROM releases r"},
    {kLayer,
     "SELECT tenant, id, used_at, stored_bytes, depth, '', CASE WHEN "
     "EXISTS (SELECT 1 FROM build_steps s WHERE s.tenant = l.tenant AND s.layer_id = l.id) OR "
     "EXISTS (SELECT 1 FROM releases r WHERE r.tenant = l.tenant AND r.layer_id = l.id) "
     "THEN 1 ELSE 0 END FROM layers l WHERE state <> 'deleted'"},
};

Result<std::set<StockId>> needed_releases(Database& db) {
  TRY(const auto rows, db.query("SELECT tenant, digest FROM template_tags "
                                "UNION SELECT tenant, template_digest FROM sandboxes "
                                "UNION SELECT tenant, template_digest FROM snapshots"));
  std::set<StockId> needed;
  for (const Row& row : rows) needed.insert({kRelease, {row[0].text()}, row[1].text()});
  return needed;
}

// A child cannot hold more of its parent than its own size.
Result<> delete_layer(Database& db, const std::string& tenant, const std::string& id) {
  TRY(db.execute("DELETE FROM build_steps WHERE tenant = ? AND layer_id = ?", {tenant, id}));
  TRY(db.execute("DELETE FROM releases WHERE tenant = ? AND layer_id = ?", {tenant, id}));
  TRY(const auto rows, db.query("UPDATE layers SET state = 'deleted' WHERE tenant = ? AND id = ? "
                                "RETURNING parent_id, stored_bytes",
                                {tenant, id}));
  for (const Row& row : rows) {
    TRY(
        db.execute("UPDATE layers SET parent_id = ?, stored_bytes = CASE WHEN stored_bytes + ? < size_bytes "
                   "THEN stored_bytes + ? ELSE size_bytes END WHERE tenant = ? AND parent_id = ?",
                   {row[0], row[1], row[1], tenant, id}));
  }
  return {};
}

}  // namespace

Result<std::vector<StockItem>> take_stock(Database& db) {
  std::vector<StockItem> stock;
  for (const auto& [kind, sql] : kShelves) {
    TRY(const auto rows, db.query(sql));
    for (const Row& row : rows) {
      stock.push_back({.id = {kind, {row[0].text()}, row[1].text()},
                       .used_at = row[2].time(),
                       .stored_bytes = static_cast<uint64_t>(row[3].integer()),
                       .depth = row[4].integer(),
                       .layer = row[5].text(),
                       .is_reachable = row[6].integer() != 0});
    }
  }
  if (stock.empty()) return stock;
  TRY(const auto needed, needed_releases(db));
  for (StockItem& item : stock) item.is_needed = needed.contains(item.id);
  return stock;
}

Result<> record_use(Database& db, const StockId& id, Time time) {
  const Parameters parameters{time, time, id.tenant.name, id.name};
  if (id.kind == kNote) {
    TRY(db.execute("UPDATE build_notes SET used_at = ? WHERE used_at < ? AND tenant = ? AND note_key = ?",
                   parameters));
  } else if (id.kind == kRelease) {
    TRY(db.execute("UPDATE releases SET used_at = ? WHERE used_at < ? AND tenant = ? AND digest = ?",
                   parameters));
  } else {
    for (Value layer = id.name; !layer.is_null();) {
      TRY(const auto parent,
          db.query("UPDATE layers SET used_at = ? WHERE used_at < ? AND tenant = ? AND id = ? "
                   "AND state = 'ready' RETURNING parent_id",
                   {time, time, id.tenant.name, layer}));
      layer = parent.empty() ? Value{} : parent[0][0];
    }
  }
  return {};
}

Result<> evict(Database& db, const StockId& id) {
  if (id.kind == kLayer) return delete_layer(db, id.tenant.name, id.name);
  TRY(db.execute(id.kind == kNote ? "DELETE FROM build_notes WHERE tenant = ? AND note_key = ?"
                                  : "DELETE FROM releases WHERE tenant = ? AND digest = ?",
                 {id.tenant.name, id.name}));
  return {};
}

Result<std::vector<StoredSnapshot>> deleted_layers(Database& db) {
  TRY(const auto rows, db.query("SELECT tenant, id FROM layers WHERE state = 'deleted'"));
  std::vector<StoredSnapshot> layers;
  layers.reserve(rows.size());
  for (const Row& row : rows) {
    TRY(const SnapshotId id, decode(row[1], SnapshotId::parse));
    layers.push_back({{row[0].text()}, id});
  }
  return layers;
}

Result<> erase_layer(Database& db, const StoredSnapshot& layer) {
  TRY(db.execute("DELETE FROM layers WHERE tenant = ? AND id = ?", {layer.tenant.name, layer.id.text()}));
  return {};
}

}  // namespace airlock::store
