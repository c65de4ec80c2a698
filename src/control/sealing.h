// How secrets' values, and policies that may hold one, are encrypted for the database: AES-256-GCM, under a
// key that is derived for the tenant.
#pragma once

#include <string>
#include <string_view>

#include "base/result.h"
#include "model/egress/document.h"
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

// The form in which a policy is kept: see Document::sealed. Most have nothing to hide, and stay as they are.
Result<egress::Document> seal(std::string_view master_key, const TenantId& tenant, egress::Document policy);
Result<egress::Document> unseal(std::string_view master_key, const TenantId& tenant,
                                const egress::Document& policy);

// Takes out what seal() would hide, and says whether there was any.
bool blank_what_may_be_secret(egress::Document& policy);

bool is_unreadable_secret(const Error& error);

}  // namespace airlock::control
