// The tenants' audit logs.
#pragma once

#include <optional>

#include "model/audit.h"
#include "model/page.h"
#include "store/database.h"

namespace airlock::store {

// How many later entries push one out of its log. No member can push out what an admin did.
struct AuditBounds {
  int64_t routine = 1'000'000;
  int64_t administrative = 1'000'000;
};

// Gives it the next `seq`.
Result<> append_audit_entry(Database& db, const AuditEntry& entry, AuditBounds bounds = {});

// Newest first.
Result<Page<AuditEntry>> list_audit_entries(Database& db, const TenantId& tenant, std::optional<KeyId> key,
                                            const PageRequest& page);

}  // namespace airlock::store
