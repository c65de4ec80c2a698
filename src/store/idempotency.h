// Idempotency keys. Record one in the transaction that has its effect.
#pragma once

#include "model/idempotency.h"
#include "model/ids.h"
#include "model/tenant.h"
#include "store/database.h"

namespace airlock::store {

inline constexpr Duration kReplayLifetime = 24h;

// A request, which may or may not have come with a key.
struct Request {
  TenantId tenant;
  std::optional<Idempotency> idempotency;
  std::optional<SandboxId> target;
  Time now;
};

// The id of what the same request made before, if it did; or kKeyReused.
Result<std::optional<std::string>> find_replay(Database& db, const Request& request);

Result<> record_replay(Database& db, const Request& request, const std::string& result_id);

}  // namespace airlock::store
