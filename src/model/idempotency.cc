#include "model/idempotency.h"

#include <algorithm>

#include "base/crypto.h"

namespace airlock {

Result<> validate(const Idempotency& idempotency) {
  const std::string& key = idempotency.key;
  const auto allowed = [](char c) { return c == '\t' || (c >= ' ' && c <= '~'); };
  if (!key.empty() && key.size() <= 1024 && std::ranges::all_of(key, allowed)) return {};
  return invalid_field("Idempotency-Key", "must be 1 to 1024 printable ASCII characters");
}

std::string full_key(const TenantId& tenant, const Idempotency& idempotency) {
  return sha256(tenant.name + '\0' + idempotency.scope + '\0' + idempotency.key);
}

Failure key_reused() {
  return fail(Code::kKeyReused, "this idempotency key came with a different request before");
}

}  // namespace airlock
