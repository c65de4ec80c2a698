#include "store/transfer.h"

#include "store/cluster.h"
#include "store/columns.h"

namespace airlock::store {
namespace {

constexpr int64_t kRowsAtATime = 256;
constexpr std::string_view kKeySetting = "master_key";
constexpr std::string_view kOriginSetting = "migrated_from";

// In the order of their making, so each comes after those that it refers to.
Result<std::vector<std::string>> tables_of(Database& machine) {
  TRY(const auto rows,
      machine.query("SELECT name FROM sqlite_schema WHERE type = 'table' AND name <> 'migrations' "
                    "AND name NOT LIKE 'sqlite%' ORDER BY rowid"));
  std::vector<std::string> tables;
  tables.reserve(rows.size());
  for (const Row& row : rows) tables.push_back(row[0].text());
  return tables;
}

Result<std::optional<std::string>> find_setting(Database& cluster, std::string_view name) {
  TRY(const auto rows, cluster.query("SELECT value FROM cluster WHERE name = ?", {name}));
  return rows.empty() ? std::nullopt : rows[0][0].optional_text();
}

Result<> check_unused(Database& cluster, const std::string& table) {
  std::string sql = "SELECT 1 FROM " + table;
  if (table == "tenants") sql += fmt::format(" WHERE tenant <> '{}'", default_tenant().name);
  if (table == "api_keys") sql += " WHERE origin <> 'bootstrap'";
  TRY(const auto rows, cluster.query(sql + " LIMIT 1"));
  if (rows.empty()) return {};
  return fail(Code::kConflict, "the database is in use: it has rows in {}; give --database an empty one",
              table);
}

Result<> copy_table(Database& machine, Database& cluster, const std::string& table) {
  TRY(const auto columns, machine.query("SELECT name, type = 'BLOB' FROM pragma_table_info(?)", {table}));
  std::string names;
  for (const Row& column : columns) names += (names.empty() ? "" : ", ") + column[0].text();
  const std::string select =
      fmt::format("SELECT {}, rowid FROM {} WHERE rowid > ? ORDER BY rowid LIMIT ?", names, table);
  const std::string insert =
      fmt::format("INSERT INTO {} ({}) VALUES ({})", table, names, marks(columns.size()));
  for (int64_t last = 0;;) {
    TRY(auto rows, machine.query(select, {last, kRowsAtATime}));
    if (rows.empty()) return cluster.run_script(("ANALYZE " + table).c_str());
    for (Row& row : rows) {
      last = row.back().integer();
      row.pop_back();
      for (size_t i = 0; i < row.size(); ++i) {
        if (columns[i][1].integer() != 0 && !row[i].is_null()) row[i] = Blob{row[i].text()};
      }
      TRY(cluster.defer(insert, row));
    }
  }
}

// Its node is lost until it first joins.
Result<std::vector<SandboxRef>> add_node(Database& cluster, const Arrival& arrival) {
  TRY(cluster.defer("INSERT INTO nodes (id, name) VALUES (?, ?)", {arrival.node_id, arrival.node_name}));
  std::vector<SandboxRef> unknown;
  for (const SandboxRef& life : arrival.lives) {
    TRY(const auto tenant, find_tenant_of(cluster, life.id));
    if (tenant) TRY(put_life(cluster, {.tenant = *tenant, .sandbox = life, .node = arrival.node_id}));
    if (!tenant) unknown.push_back(life);
  }
  return unknown;
}

}  // namespace

Result<bool> has_arrived(Database& machine, Database& cluster, const Arrival& arrival) {
  TRY(const auto key, find_setting(cluster, kKeySetting));
  if (key && *key != arrival.key_mark) {
    return fail(Code::kConflict,
                "the database belongs to a cluster with another master key; give --database an "
                "empty one, and start the cluster with this machine's key");
  }
  TRY(const auto origin, find_setting(cluster, kOriginSetting));
  if (origin == arrival.node_id) return true;
  TRY(const auto tables, tables_of(machine));
  for (const std::string& table : tables) TRY(check_unused(cluster, table));
  // A node would free what has reached the bucket before the manifest that needs it.
  TRY(const auto nodes, cluster.query("SELECT name FROM nodes LIMIT 1"));
  if (!nodes.empty()) {
    return fail(Code::kConflict,
                "node {} has joined that cluster; stop it, and remove it with airlock node rm",
                nodes[0][0].text());
  }
  return false;
}

Result<> check_at_rest(Database& machine) {
  TRY(const auto rows,
      machine.query(
          "SELECT id, state FROM sandboxes WHERE state IN ('creating', 'running', 'paused') LIMIT 1"));
  if (rows.empty()) return {};
  return fail(Code::kConflict, "sandbox {} is recorded as {}", rows[0][0].text(), rows[0][1].text());
}

Result<std::vector<SandboxRef>> transfer(Database& machine, Database& cluster, const Arrival& arrival) {
  return cluster.transact(Survives::kPowerCut, [&](Database&) -> Result<std::vector<SandboxRef>> {
    TRY(cluster.be_patient());
    TRY(cluster.defer("UPDATE shards SET epoch = epoch + 1, owner = NULL, address = NULL"));
    TRY(settle_setting(cluster, kKeySetting, arrival.key_mark));
    TRY(const bool is_done, has_arrived(machine, cluster, arrival));  // Now that nobody else can write.
    if (is_done) return {};
    TRY(cluster.run_script("DELETE FROM api_keys; DELETE FROM tenants"));
    TRY(const auto tables, tables_of(machine));
    for (const std::string& table : tables) {
      if (auto copied = copy_table(machine, cluster, table); !copied)
        return while_doing("copy " + table, copied.error());
    }
    TRY(put_setting(cluster, kOriginSetting, arrival.node_id));
    return add_node(cluster, arrival);
  });
}

}  // namespace airlock::store
