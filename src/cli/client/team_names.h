// Naming tenants and keys, for the commands that share those steps.
#pragma once

#include "cli/client/api_client.h"

namespace airlock::cli {

inline constexpr size_t kShortKeyId = 12;  // "key_" and eight digits.

// Of the tenant with this name, or else of the caller's own.
Task<Result<std::string>> find_tenant_path(ApiClient& api, std::optional<std::string> name);

// As find_sandbox does. A name that an active key has means no key that has ended.
Task<Result<std::string>> find_key(ApiClient& api, std::string tenant_path, std::string reference);

}  // namespace airlock::cli
