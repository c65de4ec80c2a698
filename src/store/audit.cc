#include "store/audit.h"

#include <limits>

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

}  // namespace

Result<> append_audit_entry(Database& db, const AuditEntry& entry, int64_t most) {
  TRY(const auto count,
      db.query("UPDATE tenants SET audit_count = audit_count + 1 WHERE tenant = ? RETURNING audit_count",
               {entry.tenant.name}));
  if (count.empty()) return no_such_tenant(entry.tenant);
  const int64_t seq = count[0][0].integer();
  const auto shelf = static_cast<int64_t>(entry.shelf);
  TRY(const auto last, db.query("SELECT max(place) FROM audit_log WHERE tenant = ? AND shelf = ?",
                                {entry.tenant.name, shelf}));
  const int64_t place = last[0][0].integer() + 1;
  // clang-format off
  const Parameters values{entry.tenant.name, seq, entry.time,
                          entry.key.text(), entry.key_name, entry.key_tenant.name,
                          entry.action, entry.method, entry.path, entry.target, entry.status,
                          entry.address, entry.request_id, shelf, place};
  // clang-format on
  TRY(db.execute(fmt::format("INSERT INTO audit_log ({}, place) VALUES ({})", kColumns, marks(values.size())),
                 values));
  TRY(db.execute("DELETE FROM audit_log WHERE tenant = ? AND shelf = ? AND place <= ?",
                 {entry.tenant.name, shelf, place - most}));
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
