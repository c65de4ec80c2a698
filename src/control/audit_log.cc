#include "control/audit_log.h"

#include "base/log_fields.h"
#include "store/audit.h"
#include "store/store.h"

namespace airlock::control {
namespace {

constexpr size_t kMostPending = 10'000;

void log_instead(const AuditEntry& entry, std::string_view why) {
  log::write(log::Level::kError, fmt::format("write the audit log: {}", why),
             {{"request_id", entry.request_id},
              {"tenant", entry.tenant.name},
              {"key_id", entry.key.text()},
              {"method", entry.method},
              {"path", entry.path},
              {"target", entry.target.value_or("")},
              {"status", entry.status.value_or(0)},
              {"address", entry.address}});
}

}  // namespace

void AuditLog::record(AuditEntry entry) {
  if (pending_.size() >= kMostPending) return log_instead(entry, "the database is too far behind");
  pending_.push_back(std::move(entry));
  writing_.ask(tasks_, std::bind_front(&AuditLog::write_pending, this));
}

Task<Result<>> AuditLog::write_pending() {
  const std::vector<AuditEntry> entries = std::exchange(pending_, {});
  const bool must_last = std::ranges::count(entries, AuditShelf::kAdministrative, &AuditEntry::shelf) > 0;
  const Result<> written =
      co_await store_.write(must_last ? store::Survives::kPowerCut : store::Survives::kCrash,
                            [&](store::Database& db) { return store::append_audit_entries(db, entries); });
  if (!written) {
    for (const AuditEntry& entry : entries) log_instead(entry, written.error().message);
  }
  co_return written;
}

Task<Result<Page<AuditEntry>>> AuditLog::read(TenantId tenant, std::optional<KeyId> key, PageRequest page) {
  std::ignore = co_await writing_.wait();
  co_return co_await store_.read(
      [&](store::Database& db) { return store::list_audit_entries(db, tenant, key, page); });
}

}  // namespace airlock::control
