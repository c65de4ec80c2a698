// The tenants' audit logs.
#pragma once

#include <optional>
#include <span>

#include "model/audit.h"
#include "model/page.h"
#include "store/database.h"

namespace airlock::store {

// On one shelf of one log. Each one more pushes out the oldest.
inline constexpr int64_t kMostAuditEntries = 1'000'000;

// Each gets its tenant's next `seq`, in the order given. It takes the tenants in the order of their names, so
// shards that write in each other's logs cannot deadlock.
Result<> append_audit_entries(Database& db, std::span<const AuditEntry> entries,
                              int64_t most = kMostAuditEntries);

// Newest first.
Result<Page<AuditEntry>> list_audit_entries(Database& db, const TenantId& tenant, std::optional<KeyId> key,
                                            const PageRequest& page);

}  // namespace airlock::store
