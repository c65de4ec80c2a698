// How a secret's value is encrypted for the database: AES-256-GCM, under a key that is derived for its
// tenant.
#pragma once

#include <string>
#include <string_view>

#include "base/result.h"
#include "model/secret.h"
#include "model/tenant.h"

namespace airlock::control {

// A random nonce, the ciphertext and the tag. It opens only for this tenant, and this id and version, so it
// can be neither moved to another row nor passed off as a later value.
Result<std::string> seal(std::string_view master_key, const TenantId& tenant, const SecretRecord& record,
                         std::string_view value);

// Fails with kUnavailable and the detail `reason` (secret_unreadable), which the operator can put right.
Result<std::string> unseal(std::string_view master_key, const TenantId& tenant, const SecretRecord& record,
                           std::string_view sealed);

bool is_unreadable_secret(const Error& error);

}  // namespace airlock::control
