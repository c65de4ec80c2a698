// Operations. A sandbox has at most one that is unfinished.
#pragma once

#include "model/operation.h"
#include "store/database.h"

namespace airlock::store {

Result<> insert_operation(Database& db, const Operation& operation);

// Or kNotFound.
Result<Operation> get_operation(Database& db, const TenantId& tenant, const std::string& id);

Result<std::optional<Operation>> find_unfinished_operation(Database& db, const TenantId& tenant,
                                                           SandboxId sandbox);

// Ends the sandbox's unfinished operation, if it has one.
Result<> finish_operation(Database& db, const TenantId& tenant, SandboxId sandbox, OperationState state,
                          const std::string& error, Time now);

}  // namespace airlock::store
