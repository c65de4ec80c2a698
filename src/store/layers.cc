#include "store/layers.h"

#include "store/columns.h"

namespace airlock::store {

Result<> insert_layer(Database& db, const TenantId& tenant, SnapshotId id) {
  return db.defer(
      "INSERT INTO layers (tenant, id, state, depth, size_bytes, stored_bytes, used_at) "
      "VALUES (?, ?, 'creating', 0, 0, 0, 0)",
      {tenant.name, id.text()});
}

// If it shares chunks with something that is not a layer here, nothing else counts those, so it counts whole.
Result<> complete_layer(Database& db, const CaptureRequest& request, const SnapshotSize& size) {
  TRY(const auto parents,
      db.query("SELECT id, depth + 1 FROM layers WHERE tenant = ? AND id = ? AND state = 'ready'",
               {request.tenant.name, text_or_null(request.like)}));
  const Row parent = parents.empty() ? Row{Value{}, Value{0}} : parents[0];
  const uint64_t stored =
      request.like && parents.empty() ? std::max(size.stored_bytes, size.logical_bytes) : size.stored_bytes;
  return db.defer(
      "UPDATE layers SET state = 'ready', parent_id = ?, depth = ?, size_bytes = ?, stored_bytes = ? "
      "WHERE tenant = ? AND id = ?",
      {parent[0], parent[1], size.logical_bytes, stored, request.tenant.name, request.id.text()});
}

Result<> put_step(Database& db, const TenantId& tenant, const std::string& key, SnapshotId layer,
                  const RunDefaults& defaults) {
  return db.defer(
      "INSERT INTO build_steps (tenant, step_key, layer_id, defaults) VALUES (?, ?, ?, ?) "
      "ON CONFLICT (tenant, step_key) DO UPDATE SET layer_id = excluded.layer_id, defaults = "
      "excluded.defaults",
      {tenant.name, key, layer.text(), Blob{to_text(defaults)}});
}

Result<> put_note(Database& db, const TenantId& tenant, const std::string& key, std::string text, Time now) {
  return db.defer(
      "INSERT INTO build_notes (tenant, note_key, used_at, content) VALUES (?, ?, ?, ?) "
      "ON CONFLICT (tenant, note_key) DO UPDATE SET used_at = excluded.used_at, content = excluded.content",
      {tenant.name, key, now, Blob{std::move(text)}});
}

Result<std::optional<CachedStep>> find_step(Database& db, const TenantId& tenant, const std::string& key) {
  TRY(const auto rows,
      db.query("SELECT l.id, l.size_bytes, s.defaults FROM build_steps s JOIN layers l "
               "ON l.tenant = s.tenant AND l.id = s.layer_id WHERE s.tenant = ? AND s.step_key = ?",
               {tenant.name, key}));
  if (rows.empty()) return std::nullopt;
  CachedStep step{.size_bytes = static_cast<uint64_t>(rows[0][1].integer())};
  TRY(step.layer, decode(rows[0][0], SnapshotId::parse));
  TRY(step.defaults, parse_run_defaults(rows[0][2].text()));
  return step;
}

Result<std::optional<std::string>> find_note(Database& db, const TenantId& tenant, const std::string& key) {
  TRY(const auto rows,
      db.query("SELECT content FROM build_notes WHERE tenant = ? AND note_key = ?", {tenant.name, key}));
  return rows.empty() ? std::nullopt : rows[0][0].optional_text();
}

}  // namespace airlock::store
