#include "store/sandboxes.h"

#include <array>
#include <tuple>

#include "base/text.h"
#include "store/columns.h"

namespace airlock::store {
namespace {

constexpr std::string_view kList = "sandboxes";

constexpr std::string_view kColumns =
    "tenant, id, generation, name, template_ref, template_digest, asked_vcpu, asked_memory_mib, "
    "asked_disk_mib, vcpu, memory_mib, disk_mib, isolation, state, failure_reason, failure_console, "
    "created_at, updated_at, snapshot_id, in_snapshot, wakes_on_any_use, lifecycle, accessed_at, "
    "commanded_at, busy_at, checkpointed_at, in_use, expiry, ingress, woken_at, retention, parent_id, "
    "parent_snapshot_id";

// In the order of MetadataValue's alternatives.
constexpr std::array<std::string_view, 3> kMetadataTypes{"string", "integer", "boolean"};

// From a row that starts with its name, type and value.
Result<> read_metadatum(const Row& row, Metadata& metadata) {
  MetadataValue& value = metadata[row[0].text()];
  if (row[1].text() == "integer") {
    TRY(value, decode(row[2], parse_number<int64_t>));
  } else if (row[1].text() == "boolean") {
    value = row[2].text() == "true";
  } else {
    value = row[2].text();
  }
  return {};
}

// Before the sandbox's row comes to name `next` as its snapshot. See find_dead_snapshots().
Result<> let_go_of_snapshot(Database& db, const TenantId& tenant, SandboxId id,
                            std::optional<SnapshotId> next) {
  return db.defer(
      "UPDATE snapshots SET is_held = 0 WHERE tenant = ?1 AND id = "
      "(SELECT nullif(snapshot_id, ?3) FROM sandboxes WHERE tenant = ?1 AND id = ?2)",
      {tenant.name, id.text(), text_or_null(next)});
}

Result<> insert_metadata(Database& db, const Sandbox& sandbox) {
  for (const auto& [key, value] : sandbox.metadata) {
    TRY(db.defer(
        "INSERT INTO sandbox_metadata (tenant, sandbox_id, name, type, value) VALUES (?, ?, ?, ?, ?)",
        {sandbox.tenant.name, sandbox.id.text(), key, kMetadataTypes.at(value.index()), text_of(value)}));
  }
  return {};
}

Value expiry_of(const Sandbox& sandbox) {
  return sandbox.lifecycle.expiry ? pack(*sandbox.lifecycle.expiry) : Value{};
}

Row write_sandbox(const Sandbox& sandbox) {
  const auto& [asked, given, failure, activity, parent] =
      std::tie(sandbox.requested, sandbox.resources, sandbox.failure, sandbox.activity, sandbox.parent);
  // clang-format off
  return {sandbox.tenant.name, sandbox.id.text(), sandbox.generation, sandbox.name,
          sandbox.template_ref, sandbox.template_digest,
          asked.vcpu, asked.memory_mib, asked.disk_mib, given.vcpu, given.memory_mib, given.disk_mib,
          name_of(sandbox.isolation), name_of(sandbox.state),
          failure ? failure->reason : Value{}, failure ? failure->console : Value{},
          sandbox.created_at, sandbox.updated_at,
          text_or_null(sandbox.snapshot), sandbox.in_snapshot, sandbox.wakes_on_any_use,
          pack(sandbox.lifecycle),
          activity.accessed_at, activity.commanded_at, activity.busy_at, activity.checkpointed_at,
          activity.in_use, expiry_of(sandbox), pack(sandbox.ingress), sandbox.woken_at,
          sandbox.lifecycle.retention.count(),
          parent ? parent->sandbox.text() : Value{}, parent ? parent->snapshot.text() : Value{}};
  // clang-format on
}

// But for its metadata.
Result<Sandbox> read_sandbox(const Row& row) {
  const auto size = [&](size_t column) { return static_cast<uint32_t>(row[column].integer()); };
  Sandbox sandbox{
      .tenant = {row[0].text()},
      .generation = static_cast<uint64_t>(row[2].integer()),
      .name = row[3].optional_text(),
      .template_ref = row[4].text(),
      .template_digest = row[5].text(),
      .requested = {row[6].optional_integer(), row[7].optional_integer(), row[8].optional_integer()},
      .resources = {size(9), size(10), size(11)},
      .in_snapshot = row[19].integer() != 0,
      .wakes_on_any_use = row[20].integer() != 0,
      .activity = {row[22].time(), row[23].time(), row[24].time(), row[25].time(), row[26].integer() != 0},
      .created_at = row[16].time(),
      .updated_at = row[17].time(),
      .woken_at = row[29].time()};
  TRY(sandbox.id, decode(row[1], SandboxId::parse));
  TRY(sandbox.isolation, decode(row[12], parse_isolation));
  TRY(sandbox.state, decode(row[13], parse_sandbox_state));
  if (!row[14].is_null()) sandbox.failure = {.reason = row[14].text(), .console = row[15].text()};
  if (!row[18].is_null()) {
    TRY(sandbox.snapshot, decode(row[18], SnapshotId::parse));
  }
  if (!row[31].is_null()) {
    TRY(sandbox.parent.emplace().sandbox, decode(row[31], SandboxId::parse));
    TRY(sandbox.parent->snapshot, decode(row[32], SnapshotId::parse));
  }
  TRY(sandbox.lifecycle, unpack_lifecycle(row[21]));
  TRY(sandbox.lifecycle.expiry, unpack_expiry(row[27]));
  sandbox.lifecycle.retention = Duration{row[30].integer()};
  TRY(sandbox.ingress, unpack_ingress(row[28]));
  return sandbox;
}

// In plain conditions, since a planner that cannot tell how many rows meet one would sort them all.
std::string conditions_on_state(const SandboxFilter& filter) {
  constexpr std::string_view kMeantToRun = "(state IN ('creating', 'running') OR wakes_on_any_use = 1)";
  std::string sql;
  if (!filter.failed) sql += " AND state <> 'failed'";
  if (!filter.running) sql += fmt::format(" AND (state = 'failed' OR NOT {})", kMeantToRun);
  // Word for word as the partial index has it.
  if (!filter.resting) sql += " AND (state IN ('creating', 'running', 'failed') OR wakes_on_any_use = 1)";
  return sql;
}

Result<std::vector<Row>> select_page(Database& db, const TenantId& tenant, const SandboxFilter& filter,
                                     const Position& after, size_t count) {
  std::string sql =
      fmt::format("SELECT created_at, id FROM sandboxes WHERE tenant = ? AND (created_at, id) {} (?, ?){}",
                  filter.oldest_first ? '>' : '<', conditions_on_state(filter));
  Parameters parameters{tenant.name, after.created_at, after.id};
  if (filter.template_ref && !filter.template_ref->ends_with(":*")) {
    sql += " AND template_ref = ?";
    parameters.emplace_back(*filter.template_ref);
  } else if (filter.template_ref) {  // Any tag or release of that name.
    const std::string name = filter.template_ref->substr(0, filter.template_ref->size() - 2);
    sql += " AND substr(template_ref, 1, CAST(? AS INTEGER)) IN (?, ?, ?)";
    parameters.insert(parameters.end(), {name.size() + 1, name, name + ':', name + '@'});
  }
  if (filter.created_after) {
    sql += " AND created_at >= ?";
    parameters.emplace_back(*filter.created_after);
  }
  if (filter.name) {
    sql += " AND name = ?";
    parameters.emplace_back(*filter.name);
  }
  for (const auto& [key, value] : filter.metadata) {
    sql += " AND id IN (SELECT sandbox_id FROM sandbox_metadata WHERE tenant = ? AND name = ? AND value = ?)";
    parameters.insert(parameters.end(), {tenant.name, key, value});
  }
  parameters.emplace_back(count);
  sql += fmt::format(" ORDER BY created_at {0}, id {0} LIMIT ?", filter.oldest_first ? "ASC" : "DESC");
  return db.query(sql, parameters);
}

}  // namespace

Result<> insert_sandbox(Database& db, const Sandbox& sandbox, const Environment& env) {
  Parameters values = write_sandbox(sandbox);
  values.emplace_back(pack(env));
  TRY(db.defer(fmt::format("INSERT INTO sandboxes ({}, env) VALUES ({})", kColumns, marks(values.size())),
               values));
  return insert_metadata(db, sandbox);
}

Result<Sandbox> get_sandbox(Database& db, const TenantId& tenant, SandboxId id) {
  TRY(const auto rows, db.query(fmt::format("SELECT {} FROM sandboxes WHERE tenant = ? AND id = ?", kColumns),
                                {tenant.name, id.text()}));
  if (rows.empty()) return no_such_sandbox(id);
  TRY(Sandbox sandbox, read_sandbox(rows[0]));
  TRY(const auto metadata,
      db.query("SELECT name, type, value FROM sandbox_metadata WHERE tenant = ? AND sandbox_id = ?",
               {tenant.name, id.text()}));
  for (const Row& row : metadata) TRY(read_metadatum(row, sandbox.metadata));
  return sandbox;
}

Result<std::vector<std::pair<Sandbox, Environment>>> read_all_sandboxes(Database& db) {
  const std::string ours = is_of_shards_tenants(db);
  std::map<std::string, Metadata> metadata;
  TRY(auto rows, db.query("SELECT name, type, value, sandbox_id FROM sandbox_metadata WHERE " + ours));
  for (const Row& row : rows) TRY(read_metadatum(row, metadata[row[3].text()]));

  TRY(rows, db.query(fmt::format("SELECT {}, env FROM sandboxes WHERE {}", kColumns, ours)));
  std::vector<std::pair<Sandbox, Environment>> all;
  all.reserve(rows.size());
  for (const Row& row : rows) {
    TRY(Sandbox sandbox, read_sandbox(row));
    sandbox.metadata = std::move(metadata[row[1].text()]);
    all.emplace_back(std::move(sandbox), unpack_environment(row.back()));
  }
  return all;
}

Result<SandboxState> get_sandbox_state(Database& db, const TenantId& tenant, SandboxId id) {
  TRY(const auto rows,
      db.query("SELECT state FROM sandboxes WHERE tenant = ? AND id = ?", {tenant.name, id.text()}));
  if (rows.empty()) return no_such_sandbox(id);
  return decode(rows[0][0], parse_sandbox_state);
}

Result<Page<SandboxId>> list_sandboxes(Database& db, const TenantId& tenant, const SandboxFilter& filter,
                                       const PageRequest& page) {
  TRY(const size_t size, page_size(page));
  TRY(auto after, Position::from(kList, page));
  if (filter.oldest_first && !page.cursor) after.created_at = {};
  TRY(const auto rows, select_page(db, tenant, filter, after, size + 1));
  Page<SandboxId> found;
  for (const Row& row : std::span{rows}.first(std::min(size, rows.size()))) {
    TRY(found.items.emplace_back(), decode(row[1], SandboxId::parse));
  }
  if (rows.size() > size)
    found.next_cursor = Position{rows[size - 1][0].time(), rows[size - 1][1].text()}.to_cursor(kList);
  return found;
}

std::string cursor_after(const Sandbox& sandbox) {
  return Position{sandbox.created_at, sandbox.id.text()}.to_cursor(kList);
}

Result<> update_sandbox_state(Database& db, const Sandbox& sandbox) {
  const auto& failure = sandbox.failure;
  TRY(let_go_of_snapshot(db, sandbox.tenant, sandbox.id, sandbox.snapshot));
  return db.defer(
      "UPDATE sandboxes SET generation = ?, isolation = ?, state = ?, failure_reason = ?, failure_console = "
      "?, "
      "snapshot_id = ?, in_snapshot = ?, wakes_on_any_use = ?, woken_at = ?, updated_at = ? "
      "WHERE tenant = ? AND id = ?",
      {sandbox.generation, name_of(sandbox.isolation), name_of(sandbox.state),
       failure ? failure->reason : Value{}, failure ? failure->console : Value{},
       text_or_null(sandbox.snapshot), sandbox.in_snapshot, sandbox.wakes_on_any_use, sandbox.woken_at,
       sandbox.updated_at, sandbox.tenant.name, sandbox.id.text()});
}

Result<> update_sandbox_settings(Database& db, const Sandbox& sandbox) {
  TRY(db.defer(
      "UPDATE sandboxes SET lifecycle = ?, expiry = ?, retention = ?, ingress = ?, updated_at = ? WHERE "
      "tenant = "
      "? AND id = ?",
      {pack(sandbox.lifecycle), expiry_of(sandbox), sandbox.lifecycle.retention.count(),
       pack(sandbox.ingress), sandbox.updated_at, sandbox.tenant.name, sandbox.id.text()}));
  TRY(db.defer("DELETE FROM sandbox_metadata WHERE tenant = ? AND sandbox_id = ?",
               {sandbox.tenant.name, sandbox.id.text()}));
  return insert_metadata(db, sandbox);
}

Result<> update_sandbox_activity(Database& db, const TenantId& tenant, SandboxId id,
                                 const Activity& activity) {
  return db.defer(
      "UPDATE sandboxes SET accessed_at = ?, commanded_at = ?, busy_at = ?, checkpointed_at = ?, in_use = ? "
      "WHERE tenant = ? AND id = ?",
      {activity.accessed_at, activity.commanded_at, activity.busy_at, activity.checkpointed_at,
       activity.in_use, tenant.name, id.text()});
}

Result<> erase_sandbox(Database& db, const TenantId& tenant, SandboxId id) {
  TRY(let_go_of_snapshot(db, tenant, id, std::nullopt));
  return db.defer("DELETE FROM sandboxes WHERE tenant = ? AND id = ?", {tenant.name, id.text()});
}

}  // namespace airlock::store
