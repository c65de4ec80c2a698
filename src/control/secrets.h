// Tenants' secrets, which can be written and never read. Every call checks its input, and treats another
// tenant's secret as a missing one. No error shows any of a value.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "base/keyed_mutex.h"
#include "model/page.h"
#include "model/secret.h"
#include "model/tenant.h"

namespace airlock::control {

struct Fleet;

class Secrets {
 public:
  struct PutOptions {
    std::optional<bool> exists;                                  // Or else kAlreadyExists, or kNotFound.
    std::optional<std::map<std::string, std::string>> metadata;  // Replaces all of it.
  };

  explicit Secrets(Fleet& fleet) : fleet_{fleet} {}

  // Makes the secret, as version 1, or gives it a new value. That is durable and in force on return; see
  // Networks for a sandbox that would not take it. One more than kMostSecrets is kConflict.
  //
  // It takes no idempotency key: it is safe to repeat, and a key's record would hold a digest of the value.
  Task<Result<SecretRecord>> put(TenantId tenant, std::string name, std::string value,
                                 PutOptions options = {});

  Task<Result<SecretRecord>> get(TenantId tenant, std::string name);
  Task<Result<SecretRecord>> get(TenantId tenant, Uuid id);

  // In the order of their names.
  Task<Result<Page<SecretRecord>>> list(TenantId tenant, PageRequest page);

  // kConflict, with the detail `reason` (secret_in_use), while a sandbox's policy names it, or that of a
  // request that is under way. On return no gateway has it any more; see Networks for one that would not let
  // go.
  Task<Result<>> remove(TenantId tenant, std::string name);

 private:
  Task<Result<>> erase(const TenantId& tenant, const std::string& name);

  Fleet& fleet_;
  KeyedMutex writers_;  // By tenant.
};

}  // namespace airlock::control
