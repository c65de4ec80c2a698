// The server's own queries, which span all tenants. No request leads to one.
#pragma once

#include "model/sandbox.h"
#include "store/database.h"

namespace airlock::store {

Result<std::vector<Sandbox>> all_sandboxes(Database& db);

// Erases a batch of what has had its time: tokens, idempotency keys, operations that ended 24 hours ago, and
// expired sessions. An open session of a running sandbox stays, so that its process can still be reached.
// Says whether there was anything to erase.
Result<bool> sweep(Database& db, Time now);

}  // namespace airlock::store
