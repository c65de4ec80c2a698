// The network policies of sandboxes, and the ceilings of tenants.
#pragma once

#include <optional>

#include "model/egress/document.h"
#include "model/ids.h"
#include "model/tenant.h"
#include "store/database.h"

namespace airlock::store {

// A document in a column.
Result<std::string> text_to_store(const egress::Document& document);
Result<egress::Document> read_policy(const Value& column);

// These two are for a sandbox that has none.
Result<> insert_policy(Database& db, const TenantId& tenant, SandboxId id, const egress::Document& policy);
Result<> inherit_policy(Database& db, const TenantId& tenant, SandboxId id, SandboxId parent);

Result<std::map<SandboxId, egress::Document>> read_all_policies(Database& db);
Result<> erase_policy(Database& db, const TenantId& tenant, SandboxId id);

Result<> replace_ceiling(Database& db, const TenantId& tenant,
                         const std::optional<egress::Document>& ceiling);
Result<std::map<TenantId, egress::Document>> read_all_ceilings(Database& db);

}  // namespace airlock::store
