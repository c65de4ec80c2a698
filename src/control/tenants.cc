#include "control/tenants.h"

#include "base/crypto.h"
#include "model/checks.h"
#include "store/store.h"
#include "store/tenants.h"

namespace airlock::control {
namespace {

using store::Database;
using store::Survives;

constexpr std::string_view kKeyPrefix = "alk_";
constexpr std::string_view kE2bKeyPrefix = "e2b_";

}  // namespace

std::string e2b_spelling(std::string key) {
  if (key.starts_with(kKeyPrefix)) key.replace(0, kKeyPrefix.size(), kE2bKeyPrefix);
  return key;
}

Task<Result<>> Tenants::set_bootstrap_key(std::string key) {
  if (!is_secret(key, kKeyPrefix)) {
    co_return fail(Code::kInvalid, "an API key must be {} followed by 64 hex digits", kKeyPrefix);
  }
  co_return co_await store_.write(Survives::kPowerCut, [&, now = clock_.now()](Database& db) -> Result<> {
    TRY(store::ensure_tenant(db, default_tenant(), now));
    return store::replace_bootstrap_key(db, default_tenant(), sha256(key), now);
  });
}

Task<Result<std::string>> Tenants::create_key(TenantId tenant) {
  const std::string key = std::string{kKeyPrefix} + to_hex(random_bytes(32));
  CO_TRY(co_await store_.write(Survives::kPowerCut, [&, now = clock_.now()](Database& db) -> Result<> {
    TRY(store::ensure_tenant(db, tenant, now));
    return store::insert_key(db, tenant, sha256(key), now);
  }));
  co_return key;
}

// The look-up's timing can tell only of a hash, which gives nothing of a key away.
Task<Result<TenantId>> Tenants::authenticate(std::string key) {
  if (key.starts_with(kE2bKeyPrefix)) key.replace(0, kE2bKeyPrefix.size(), kKeyPrefix);
  if (is_secret(key, kKeyPrefix)) {
    CO_TRY(const auto owner,
           co_await store_.read([&](Database& db) { return store::find_key_owner(db, sha256(key)); }));
    if (owner) co_return *owner;
  }
  co_return fail(Code::kUnauthenticated, "the API key is not valid");
}

}  // namespace airlock::control
