// Tenants and their API keys. Only a key's hash is stored.
#pragma once

#include <string>

#include "base/clock.h"
#include "model/tenant.h"

namespace airlock::store {
class Store;
}

namespace airlock::control {

// The same key with "e2b_" for its "alk_": some of E2B's SDKs send no other kind.
std::string e2b_spelling(std::string key);

class Tenants {
 public:
  Tenants(store::Store& store, Clock& clock) : store_{store}, clock_{clock} {}

  // Makes `key` ("alk_" and 64 hex digits) a key of the tenant `default`, which is made if need be. The key
  // from an earlier call stops working; keys from create_key do not. Safe to repeat.
  Task<Result<>> set_bootstrap_key(std::string key);

  // A new key, which cannot be shown again. The tenant is made if need be.
  Task<Result<std::string>> create_key(TenantId tenant);

  // Whose key this is, in either spelling, or kUnauthenticated.
  Task<Result<TenantId>> authenticate(std::string key);

 private:
  store::Store& store_;
  Clock& clock_;
};

}  // namespace airlock::control
