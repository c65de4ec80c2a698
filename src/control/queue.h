// How an operation gets into a sandbox's queue. Each of these runs inside a transaction.
#pragma once

#include "model/operation.h"
#include "store/idempotency.h"

namespace airlock::control {

// The operation that the same request got before, as it stands now.
Result<std::optional<Operation>> replay(store::Database& db, const store::Request& request);

// For the request's target. An order that repeats the last one in the queue joins it, unless doing it twice
// would differ from doing it once. Behind a delete, all but another delete is kConflict.
Result<Operation> enqueue(store::Database& db, const store::Request& request, const Order& order);

// The request's target; or kConflict if it is being deleted.
Result<Sandbox> get_lasting_sandbox(store::Database& db, const store::Request& request);

}  // namespace airlock::control
