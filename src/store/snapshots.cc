#include "store/snapshots.h"

#include "store/columns.h"
#include "store/paging.h"

namespace airlock::store {
namespace {

constexpr std::string_view kList = "snapshots";
constexpr std::string_view kColumns =
    "tenant, id, sandbox_id, kind, label, content_id, has_memory, logical_bytes, stored_bytes, template_ref, "
    "template_digest, asked_vcpu, asked_memory_mib, asked_disk_mib, vcpu, memory_mib, disk_mib, created_at";

Result<Snapshot> read_snapshot(const Row& row) {
  const auto size = [&](size_t column) { return static_cast<uint32_t>(row[column].integer()); };
  Snapshot snapshot{
      .tenant = {row[0].text()},
      .label = row[4].optional_text(),
      .has_memory = row[6].integer() != 0,
      .logical_bytes = static_cast<uint64_t>(row[7].integer()),
      .stored_bytes = static_cast<uint64_t>(row[8].integer()),
      .template_ref = row[9].text(),
      .template_digest = row[10].text(),
      .requested = {row[11].optional_integer(), row[12].optional_integer(), row[13].optional_integer()},
      .resources = {size(14), size(15), size(16)},
      .created_at = row[17].time()};
  TRY(snapshot.id, decode(row[1], SnapshotId::parse));
  TRY(snapshot.sandbox, decode(row[2], SandboxId::parse));
  TRY(snapshot.kind, decode(row[3], parse_snapshot_kind));
  TRY(snapshot.content, decode(row[5], SnapshotId::parse));
  return snapshot;
}

Result<std::vector<Row>> select(Database& db, std::string_view condition, const Parameters& parameters) {
  return db.query(fmt::format("SELECT {} FROM snapshots WHERE tenant = ? AND {}", kColumns, condition),
                  parameters);
}

Result<Snapshot> select_one(Database& db, std::string_view name, std::string_view condition,
                            const Parameters& parameters) {
  TRY(const auto rows, select(db, condition, parameters));
  if (rows.empty()) return no_such_snapshot(name);
  return read_snapshot(rows[0]);
}

}  // namespace

Result<> insert_snapshot(Database& db, const Snapshot& snapshot) {
  const RequestedResources& asked = snapshot.requested;
  const Resources& given = snapshot.resources;
  // clang-format off
  const Parameters values{
      snapshot.tenant.name, snapshot.id.text(), snapshot.sandbox.text(), name_of(snapshot.kind), snapshot.label,
      snapshot.content.text(), snapshot.has_memory, snapshot.logical_bytes, snapshot.stored_bytes,
      snapshot.template_ref, snapshot.template_digest,
      asked.vcpu, asked.memory_mib, asked.disk_mib, given.vcpu, given.memory_mib, given.disk_mib,
      snapshot.created_at};
  // clang-format on
  return db.defer(fmt::format("INSERT INTO snapshots ({}, state) VALUES ({}, 'creating')", kColumns,
                              marks(values.size())),
                  values);
}

Result<> complete_snapshot(Database& db, const Snapshot& snapshot) {
  return db.defer(
      "UPDATE snapshots SET state = 'ready', content_id = ?, has_memory = ?, logical_bytes = ?, "
      "stored_bytes = ?, created_at = ? WHERE tenant = ? AND id = ?",
      {snapshot.content.text(), snapshot.has_memory, snapshot.logical_bytes, snapshot.stored_bytes,
       snapshot.created_at, snapshot.tenant.name, snapshot.id.text()});
}

Result<Snapshot> get_snapshot(Database& db, const TenantId& tenant, SnapshotId id) {
  return select_one(db, id.text(), "id = ? AND state = 'ready'", {tenant.name, id.text()});
}

Result<Snapshot> get_snapshot_in_any_state(Database& db, const TenantId& tenant, SnapshotId id) {
  return select_one(db, id.text(), "id = ?", {tenant.name, id.text()});
}

Result<Snapshot> find_snapshot(Database& db, const TenantId& tenant, SandboxId sandbox,
                               const std::string& name) {
  TRY(const auto coming,
      db.query(
          "SELECT 1 FROM snapshots WHERE tenant = ? AND sandbox_id = ? AND state = 'creating' AND label = ?",
          {tenant.name, sandbox.text(), name}));
  if (!coming.empty()) return fail(Code::kConflict, "a checkpoint labelled {} is still being taken", name);
  return select_one(db, fmt::format("{} of sandbox {}", name, sandbox.text()),
                    "sandbox_id = ? AND state = 'ready' AND (id = ? OR label = ?) "
                    "ORDER BY created_at DESC, id DESC LIMIT 1",
                    {tenant.name, sandbox.text(), name, name});
}

Result<Page<Snapshot>> list_snapshots(Database& db, const TenantId& tenant, const SnapshotFilter& filter,
                                      const PageRequest& page) {
  TRY(const size_t size, page_size(page));
  TRY(const auto after, Position::from(kList, page));
  Parameters parameters{tenant.name, after.created_at, after.id};
  std::string condition = "state = 'ready' AND (created_at, id) < (?, ?)";
  const auto require = [&](std::string_view clause, const Parameters& values) {
    condition += fmt::format(" AND {}", clause);
    parameters.insert(parameters.end(), values.begin(), values.end());
  };
  if (filter.sandbox) require("sandbox_id = ?", {filter.sandbox->text()});
  if (filter.kind) require("kind = ?", {name_of(*filter.kind)});
  if (filter.label) require("label = ?", {*filter.label});
  if (const auto& prefix = filter.label_prefix)
    require("substr(label, 1, length(?)) = ?", {*prefix, *prefix});
  parameters.emplace_back(size + 1);
  TRY(const auto rows, select(db, condition + " ORDER BY created_at DESC, id DESC LIMIT ?", parameters));
  return page_of(kList, rows, size, read_snapshot);
}

Result<int64_t> count_checkpoints(Database& db, const TenantId& tenant, SandboxId sandbox) {
  TRY(const auto rows, db.query("SELECT count(*) FROM snapshots WHERE tenant = ? AND sandbox_id = ? "
                                "AND kind = 'checkpoint' AND state <> 'deleted'",
                                {tenant.name, sandbox.text()}));
  return rows[0][0].integer();
}

Result<> delete_snapshot(Database& db, const TenantId& tenant, SnapshotId id) {
  TRY(const auto sleepers,
      db.query("SELECT id FROM sandboxes WHERE tenant = ? AND snapshot_id = ? AND in_snapshot = 1",
               {tenant.name, id.text()}));
  if (!sleepers.empty()) {
    return fail(Code::kConflict,
                "snapshot {} is all there is of sandbox {}; wake, start or delete that first", id.text(),
                sleepers[0][0].text());
  }
  return db.defer("UPDATE snapshots SET state = 'deleted' WHERE tenant = ? AND id = ?",
                  {tenant.name, id.text()});
}

Result<> trim_periodic_snapshots(Database& db, const TenantId& tenant, SandboxId sandbox, int64_t keep) {
  const std::string sql = fmt::format(
      "UPDATE snapshots SET state = 'deleted' WHERE {0} AND id NOT IN "
      "(SELECT id FROM snapshots WHERE {0} ORDER BY created_at DESC, id DESC LIMIT ?)",
      "tenant = ? AND sandbox_id = ? AND kind = 'periodic' AND state = 'ready'");
  return db.defer(sql, {tenant.name, sandbox.text(), tenant.name, sandbox.text(), keep});
}

Result<std::optional<SnapshotId>> unshared_content(Database& db, const TenantId& tenant, SnapshotId id) {
  TRY(const Snapshot snapshot, get_snapshot_in_any_state(db, tenant, id));
  TRY(const auto others,
      db.query("SELECT 1 FROM snapshots WHERE tenant = ? AND content_id = ? AND id <> ? LIMIT 1",
               {tenant.name, snapshot.content.text(), id.text()}));
  return others.empty() ? std::optional{snapshot.content} : std::nullopt;
}

Result<> erase_snapshot(Database& db, const TenantId& tenant, SnapshotId id) {
  return db.defer("DELETE FROM snapshots WHERE tenant = ? AND id = ?", {tenant.name, id.text()});
}

}  // namespace airlock::store
