// Sandboxes' egress logs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "model/egress_log.h"
#include "model/ids.h"
#include "model/tenant.h"
#include "store/database.h"

namespace airlock::store {

// Numbers them, and erases the lines that there is then no room for. kNotFound if the sandbox is gone.
Result<> append_decisions(Database& db, const TenantId& tenant, SandboxId id,
                          std::span<const egress::Decision> decisions);

// Oldest first.
Result<std::vector<LoggedDecision>> read_decisions(Database& db, const TenantId& tenant, SandboxId id,
                                                   uint64_t after, size_t most);

}  // namespace airlock::store
