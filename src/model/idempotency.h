// Makes a request safe to send again.
#pragma once

#include <string>

#include "base/result.h"
#include "model/tenant.h"

namespace airlock {

// A second request with the same tenant, scope and key gets the first one's result, or kKeyReused if its
// fingerprint or its sandbox differs. A request that was refused leaves its key unused.
struct Idempotency {
  std::string scope;        // The method and the route's template.
  std::string key;          // The client's.
  std::string fingerprint;  // A digest of the parsed body.
};

// The key is 1 to 1024 bytes of printable ASCII, space or tab. Errors name the field `Idempotency-Key`.
Result<> validate(const Idempotency& idempotency);

// Equal for two requests exactly when their tenants, scopes and keys are.
std::string full_key(const TenantId& tenant, const Idempotency& idempotency);

Failure key_reused();

}  // namespace airlock
