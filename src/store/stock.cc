#include "store/stock.h"

#include "store/columns.h"

namespace airlock::store {
namespace {

using enum StockId::Kind;

// Each gives a tenant, a name, and the other six fields of a StockItem, and lacks only a last condition. For
// an EXISTS, PostgreSQL might hash every sandbox.
constexpr std::pair<StockId::Kind, std::string_view> kShelves[] = {
    {kNote, "SELECT tenant, note_key, used_at, length(content), 0, '', 1, 0 FROM build_notes WHERE "},
    {kRelease,
     "SELECT tenant, digest, used_at, 0, 0, layer_id, "
     "EXISTS (SELECT 1 FROM template_releases t WHERE t.tenant = r.tenant AND t.digest = r.digest) OR "
     "EXISTS (SELECT 1 FROM images i WHERE i.tenant = r.tenant AND i.digest = r.digest), "
     "EXISTS (SELECT 1 FROM template_tags t WHERE t.tenant = r.tenant AND t.digest = r.digest) OR "
     "(SELECT 1 FROM sandboxes s WHERE s.tenant = r.tenant AND s.template_digest = r.digest LIMIT 1) IS NOT "
     "NULL OR "
     "(SELECT 1 FROM snapshots s WHERE s.tenant = r.tenant AND s.template_digest = r.digest LIMIT 1) IS NOT "
     "NULL "
     "FROM releases r WHERE "},
    {kLayer,
     "SELECT tenant, id, used_at, stored_bytes, depth, '', "
     "EXISTS (SELECT 1 FROM build_steps s WHERE s.tenant = l.tenant AND s.layer_id = l.id) OR "
     "EXISTS (SELECT 1 FROM releases r WHERE r.tenant = l.tenant AND r.layer_id = l.id), 0 "
     "FROM layers l WHERE state <> 'deleted' AND "},
};

// A child cannot hold more of its parent than its own size.
Result<> delete_layer(Database& db, const std::string& tenant, const std::string& id) {
  TRY(db.defer("DELETE FROM build_steps WHERE tenant = ? AND layer_id = ?", {tenant, id}));
  TRY(db.defer("DELETE FROM releases WHERE tenant = ? AND layer_id = ?", {tenant, id}));
  TRY(const auto rows, db.query("UPDATE layers SET state = 'deleted' WHERE tenant = ? AND id = ? "
                                "RETURNING parent_id, stored_bytes",
                                {tenant, id}));
  for (const Row& row : rows) {
    TRY(
        db.defer("UPDATE layers SET parent_id = ?, stored_bytes = CASE WHEN stored_bytes + ? < size_bytes "
                 "THEN stored_bytes + ? ELSE size_bytes END WHERE tenant = ? AND parent_id = ?",
                 {row[0], row[1], row[1], tenant, id}));
  }
  return {};
}

}  // namespace

Result<std::vector<StockItem>> take_stock(Database& db) {
  std::vector<StockItem> stock;
  for (const auto& [kind, sql] : kShelves) {
    TRY(const auto rows, db.query(std::string{sql} + is_of_shards_tenants(db)));
    for (const Row& row : rows) {
      stock.push_back({.id = {kind, {row[0].text()}, row[1].text()},
                       .used_at = row[2].time(),
                       .stored_bytes = static_cast<uint64_t>(row[3].integer()),
                       .depth = row[4].integer(),
                       .layer = row[5].text(),
                       .is_reachable = row[6].integer() != 0,
                       .is_needed = row[7].integer() != 0});
    }
  }
  return stock;
}

Result<> record_use(Database& db, const StockId& id, Time time) {
  const Parameters parameters{time, time, id.tenant.name, id.name};
  if (id.kind == kNote) {
    TRY(db.defer("UPDATE build_notes SET used_at = ? WHERE used_at < ? AND tenant = ? AND note_key = ?",
                 parameters));
  } else if (id.kind == kRelease) {
    TRY(db.defer("UPDATE releases SET used_at = ? WHERE used_at < ? AND tenant = ? AND digest = ?",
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
  return db.defer(id.kind == kNote ? "DELETE FROM build_notes WHERE tenant = ? AND note_key = ?"
                                   : "DELETE FROM releases WHERE tenant = ? AND digest = ?",
                  {id.tenant.name, id.name});
}

Result<std::vector<StoredSnapshot>> deleted_layers(Database& db) {
  TRY(const auto rows,
      db.query("SELECT tenant, id FROM layers WHERE state = 'deleted' AND " + is_of_shards_tenants(db)));
  std::vector<StoredSnapshot> layers;
  layers.reserve(rows.size());
  for (const Row& row : rows) {
    TRY(const SnapshotId id, decode(row[1], SnapshotId::parse));
    layers.push_back({{row[0].text()}, id});
  }
  return layers;
}

Result<> erase_layer(Database& db, const StoredSnapshot& layer) {
  return db.defer("DELETE FROM layers WHERE tenant = ? AND id = ?", {layer.tenant.name, layer.id.text()});
}

}  // namespace airlock::store
