// Operations. A sandbox's unfinished ones are its queue. Each write here also appends its lifecycle event.
#pragma once

#include "model/operation.h"
#include "store/database.h"

namespace airlock::store {

// At the end of the queue, unless it has finished. `fork` is the operation whose child this one creates.
Result<> insert_operation(Database& db, const Operation& operation, std::optional<OperationId> fork = {});

// Or kNotFound.
Result<Operation> get_operation(Database& db, const TenantId& tenant, const std::string& id);

// In the order of arrival.
Result<std::vector<Operation>> get_queue(Database& db, const TenantId& tenant, SandboxId sandbox);
Result<std::map<SandboxId, std::vector<Operation>>> read_all_queues(Database& db);

// The last `count` of the sandbox's that have ended, the latest first.
Result<std::vector<Operation>> get_history(Database& db, const TenantId& tenant, SandboxId sandbox,
                                           size_t count);

// Writes how it ended.
Result<> finish_operation(Database& db, const Operation& operation);

}  // namespace airlock::store
