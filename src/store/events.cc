#include "store/events.h"

#include "model/api_key.h"
#include "model/checks.h"
#include "store/columns.h"

namespace airlock::store {
namespace {

constexpr std::string_view kColumns =
    "seq, recorded_at, type, sandbox_id, operation_id, kind, cause, state, message";

Result<> append(Database& db, const TenantId& tenant, const LifecycleEvent& event) {
  constexpr std::string_view kCount = "(SELECT event_count FROM tenants WHERE tenant = ?1)";
  static const std::string insert = fmt::format(
      "INSERT INTO events (tenant, {}) VALUES (?1, {}, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)", kColumns, kCount);
  static const std::string trim =
      fmt::format("DELETE FROM events WHERE tenant = ?1 AND seq <= {} - ?2", kCount);
  TRY(db.defer("UPDATE tenants SET event_count = event_count + 1 WHERE tenant = ?", {tenant.name}));
  TRY(db.defer(insert, {tenant.name, event.time, name_of(event.type), event.sandbox.text(), event.operation,
                        event.kind, event.cause, event.state, event.message}));
  return db.defer(trim, {tenant.name, kMostEvents});
}

std::optional<EventType> parse_type(std::string_view name) {
  return parse_enum<EventType>(kEventTypes, name);
}

}  // namespace

Result<> append_event(Database& db, EventType type, const Operation& operation) {
  LifecycleEvent event{.time = operation.created_at,
                       .type = type,
                       .sandbox = operation.sandbox,
                       .operation = operation.id.text(),
                       .kind = std::string{name_of(operation.kind)},
                       .cause = std::string{name_of(operation.cause)}};
  if (type != EventType::kCreated) {
    event.time = operation.updated_at();
    event.state = operation.outcome ? name_of(*operation.outcome) : kDeletedState;
    if (!operation.error.empty()) event.message = operation.error;
  }
  return append(db, operation.tenant, event);
}

Result<> append_change(Database& db, const Sandbox& sandbox) {
  return append(db, sandbox.tenant,
                {.time = sandbox.updated_at,
                 .type = EventType::kChanged,
                 .sandbox = sandbox.id,
                 .state = std::string{name_of(sandbox.state)},
                 .message = sandbox.failure ? std::optional{sandbox.failure->reason} : std::nullopt});
}

Result<std::vector<LifecycleEvent>> read_events(Database& db, const TenantId& tenant,
                                                const EventFilter& filter, size_t most) {
  std::string sql = fmt::format("SELECT {} FROM events WHERE tenant = ? AND seq > ?", kColumns);
  Parameters parameters{tenant.name, filter.after};
  if (filter.sandbox) {
    sql += " AND sandbox_id = ?";
    parameters.emplace_back(filter.sandbox->text());
  }
  if (filter.operation) {
    sql += " AND operation_id = ?";
    parameters.emplace_back(filter.operation->text());
  }
  parameters.emplace_back(most);
  TRY(const auto rows, db.query(sql + " ORDER BY seq LIMIT ?", parameters));
  std::vector<LifecycleEvent> events;
  for (const Row& row : rows) {
    TRY(const EventType type, decode(row[2], parse_type));
    TRY(const SandboxId sandbox, decode(row[3], SandboxId::parse));
    events.push_back({.seq = static_cast<uint64_t>(row[0].integer()),
                      .time = row[1].time(),
                      .type = type,
                      .sandbox = sandbox,
                      .operation = row[4].optional_text(),
                      .kind = row[5].optional_text(),
                      .cause = row[6].optional_text(),
                      .state = row[7].optional_text(),
                      .message = row[8].optional_text()});
  }
  return events;
}

Result<uint64_t> last_event_seq(Database& db, const TenantId& tenant) {
  TRY(const auto rows, db.query("SELECT event_count FROM tenants WHERE tenant = ?", {tenant.name}));
  if (rows.empty()) return no_such_tenant(tenant);
  return rows[0][0].integer();
}

}  // namespace airlock::store
