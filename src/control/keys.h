// API keys. Only their hashes are stored, and all are also in memory, so that checking one costs no query.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "base/clock.h"
#include "model/api_key.h"
#include "model/page.h"

namespace airlock::store {
class Store;
}

namespace airlock::control {

// Of one tenant: those that are valid, and likewise those that have ended and are still on record.
inline constexpr int64_t kMostKeys = 1000;

// The same key with "e2b_" for its "alk_": some of E2B's SDKs send no other kind.
std::string e2b_spelling(std::string key);

// What is stored of a key in either spelling. Nothing for text that is no key.
std::optional<std::string> hash_of_key(std::string secret);

class Keys {
 public:
  Keys(const Executor& executor, store::Store& store, Clock& clock)
      : store_{store}, clock_{clock}, saves_{executor} {}

  // Makes `secret` ("alk_" and 64 hex digits) the first key: an admin's, of the default tenant. The one from
  // an earlier call stops working, and no other does. Safe to repeat.
  Task<Result<>> set_first(std::string secret);

  struct Issued {
    ApiKey key;
    std::string secret;  // Cannot be shown again.
  };

  // No key outlives its maker's expiry: without a lifetime it takes that, and a longer one is kInvalid.
  Task<Result<Issued>> create(TenantId tenant, KeySpec spec, std::optional<ApiKey> maker = {});
  Task<Result<Page<ApiKey>>> list(TenantId tenant, PageRequest page);

  // Durable and in force on return. May be repeated. kConflict for the first key, which only its file ends.
  Task<Result<ApiKey>> revoke(TenantId tenant, KeyId id);

  // By its secret in either spelling, or by its id. kUnauthenticated unless it is valid now.
  Result<ApiKey> authenticate(std::string secret) const;
  Result<ApiKey> find_valid(KeyId id) const;

  // Likewise, for an operator's key in a shard that does not own its tenant: so it asks the database.
  Task<Result<ApiKey>> authenticate_visitor(std::string secret);

  // Keeps `last_used_at` right to about a minute.
  void note_use(KeyId id);

  // Waits until the key is not valid, and says why.
  Task<Error> wait_for_end(KeyId id);

  Task<Result<>> load();
  Task<> shut_down() { return saves_.join(); }

 private:
  struct Entry {
    Task<> wait_until_revoked() {
      while (!key.revoked_at) co_await revoked.wait();
    }

    ApiKey key;
    Notifier revoked;
    std::optional<std::string> visitors_hash;
  };

  void hold(const std::string& hash, ApiKey key);
  void end(const ApiKey& revoked);
  Task<> save_use(ApiKey key);

  store::Store& store_;
  Clock& clock_;
  std::map<std::string, KeyId> ids_;  // By hash.
  std::map<KeyId, std::shared_ptr<Entry>> entries_;
  TaskGroup saves_;
};

}  // namespace airlock::control
