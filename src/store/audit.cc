#include "store/audit.h"

#include <limits>
#include <set>

#include "base/text.h"
#include "store/columns.h"

namespace airlock::store {
namespace {

constexpr std::string_view kList = "audit";
constexpr std::string_view kColumns =
    "tenant, seq, recorded_at, key_id, key_name, key_tenant, action, method, path, target, status, address, "
    "request_id, shelf";

Result<AuditEntry> read_entry(const Row& row) {
  TRY(const KeyId key, decode(row[3], KeyId::parse));
  return AuditEntry{.tenant = {row[0].text()},
                    .seq = static_cast<uint64_t>(row[1].integer()),
                    .time = row[2].time(),
                    .key = key,
                    .key_name = row[4].text(),
                    .key_tenant = {row[5].text()},
                    .action = row[6].text(),
                    .method = row[7].text(),
                    .path = row[8].text(),
                    .target = row[9].optional_text(),
                    .status = row[10].optional_integer(),
                    .address = row[11].text(),
                    .request_id = row[12].text(),
                    .shelf = static_cast<AuditShelf>(row[13].integer())};
}

Result<int64_t> first_seq_to_skip(const PageRequest& page) {
  if (!page.cursor) return std::numeric_limits<int64_t>::max();
  TRY(const std::string text, parse_cursor(kList, *page.cursor));
  const auto seq = parse_number<int64_t>(text);
  if (!seq) return invalid_cursor();
  return *seq;
}

constexpr std::string_view kLastPlace =
    "(SELECT coalesce(max(place), 0) FROM audit_log WHERE tenant = ?1 AND shelf = ?2)";

// The first statement locks the tenant's row, so another shard's entries come wholly before or after.
Result<> append_to_log(Database& db, const TenantId& tenant, const std::vector<const AuditEntry*>& entries,
                       int64_t most) {
  static const std::string insert = fmt::format(
      "INSERT INTO audit_log ({}, place) VALUES (?1, (SELECT audit_count - ?3 FROM tenants WHERE tenant = "
      "?1), "
      "?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?2, {} + 1)",
      kColumns, kLastPlace);
  static const std::string trim =
      fmt::format("DELETE FROM audit_log WHERE tenant = ?1 AND shelf = ?2 AND place <= {} - ?3", kLastPlace);
  TRY(db.defer("UPDATE tenants SET audit_count = audit_count + ? WHERE tenant = ?",
               {entries.size(), tenant.name}));
  std::set<int64_t> shelves;
  for (size_t later = entries.size(); const AuditEntry* const entry : entries) {
    const auto shelf = static_cast<int64_t>(entry->shelf);
    shelves.insert(shelf);
    TRY(db.defer(insert, {tenant.name, shelf, --later, entry->time, entry->key.text(), entry->key_name,
                          entry->key_tenant.name, entry->action, entry->method, entry->path, entry->target,
                          entry->status, entry->address, entry->request_id}));
  }
  for (const int64_t shelf : shelves) TRY(db.defer(trim, {tenant.name, shelf, most}));
  return {};
}

}  // namespace

Result<> append_audit_entries(Database& db, std::span<const AuditEntry> entries, int64_t most) {
  std::map<TenantId, std::vector<const AuditEntry*>> by_tenant;
  for (const AuditEntry& entry : entries) by_tenant[entry.tenant].push_back(&entry);
  for (const auto& [tenant, own] : by_tenant) TRY(append_to_log(db, tenant, own, most));
  return {};
}

Result<Page<AuditEntry>> list_audit_entries(Database& db, const TenantId& tenant, std::optional<KeyId> key,
                                            const PageRequest& page) {
  TRY(const size_t size, page_size(page));
  TRY(const int64_t before, first_seq_to_skip(page));
  Parameters parameters{tenant.name, before};
  if (key) parameters.emplace_back(key->text());
  parameters.emplace_back(size + 1);
  TRY(const auto rows,
      db.query(
          fmt::format("SELECT {} FROM audit_log WHERE tenant = ? AND seq < ? {} ORDER BY seq DESC LIMIT ?",
                      kColumns, key ? "AND key_id = ?" : ""),
          parameters));
  Page<AuditEntry> found;
  for (const Row& row : rows) {
    if (found.items.size() == size) {
      found.next_cursor = make_cursor(kList, std::to_string(found.items.back().seq));
      break;
    }
    TRY(found.items.emplace_back(), read_entry(row));
  }
  return found;
}

}  // namespace airlock::store
