#include "control/keys.h"

#include "base/crypto.h"
#include "base/log.h"
#include "model/checks.h"
#include "model/time_text.h"
#include "store/keys.h"
#include "store/store.h"

namespace airlock::control {
namespace {

using store::Database;
using store::Survives;

constexpr std::string_view kKeyPrefix = "alk_";
constexpr std::string_view kE2bKeyPrefix = "e2b_";
constexpr Duration kUseInterval = 1min;

// A sleep does not count the time for which the machine was suspended, or its clock was set forward.
constexpr Duration kLongestSleep = 1min;

// Only the shard that owns a key hears of its revocation.
constexpr Duration kVisitorCheckInterval = 1s;

Failure not_valid() { return fail(Code::kUnauthenticated, "the API key is not valid"); }

Result<std::optional<Time>> expiry_for(const KeySpec& spec, const std::optional<ApiKey>& maker, Time now) {
  const std::optional<Time> latest = maker ? maker->expires_at : std::nullopt;
  if (!spec.lifetime) return latest;
  if (latest && now + *spec.lifetime > *latest) {
    return invalid_field("expires_in",
                         fmt::format("must end by {}, as the key that asks does", format_time(*latest)));
  }
  return now + *spec.lifetime;
}

}  // namespace

std::string e2b_spelling(std::string key) {
  if (key.starts_with(kKeyPrefix)) key.replace(0, kKeyPrefix.size(), kE2bKeyPrefix);
  return key;
}

std::optional<std::string> hash_of_key(std::string secret) {
  if (secret.starts_with(kE2bKeyPrefix)) secret.replace(0, kE2bKeyPrefix.size(), kKeyPrefix);
  return is_secret(secret, kKeyPrefix) ? std::optional{sha256(secret)} : std::nullopt;
}

Task<Result<>> Keys::load() {
  CO_TRY(auto all, co_await store_.read(&store::read_all_keys));
  for (auto& [hash, key] : all) hold(hash, std::move(key));
  co_return Result<>{};
}

void Keys::hold(const std::string& hash, ApiKey key) {
  if (!ids_.emplace(hash, key.id).second) return;
  const auto entry = std::make_shared<Entry>();
  entry->key = std::move(key);
  entries_.emplace(entry->key.id, entry);
}

void Keys::end(const ApiKey& revoked) {
  const auto found = entries_.find(revoked.id);
  if (found == entries_.end()) return;
  found->second->key.revoked_at = revoked.revoked_at;
  found->second->revoked.notify_all();
}

Task<Result<>> Keys::set_first(std::string secret) {
  if (!is_secret(secret, kKeyPrefix)) {
    co_return fail(Code::kInvalid, "an API key must be {} followed by 64 hex digits", kKeyPrefix);
  }
  const store::HashedKey first{sha256(secret),
                               {.id = KeyId::random(),
                                .tenant = default_tenant(),
                                .name = "first key",
                                .role = Role::kAdmin,
                                .is_first = true,
                                .created_at = clock_.now()}};
  CO_TRY(co_await store_.write(Survives::kPowerCut,
                               [&](Database& db) { return store::replace_first_key(db, first); }));
  std::erase_if(ids_, [&](const auto& entry) {
    ApiKey key = entries_.at(entry.second)->key;
    if (!key.is_first || entry.first == first.hash) return false;
    key.revoked_at = first.key.created_at;
    end(key);
    return entries_.erase(key.id) > 0;
  });
  hold(first.hash, first.key);
  co_return Result<>{};
}

Task<Result<Keys::Issued>> Keys::create(TenantId tenant, KeySpec spec, std::optional<ApiKey> maker) {
  if (spec.name.empty()) co_return invalid_field("name", "must not be empty");
  CO_TRY(check_text("name", spec.name, kMostKeyNameBytes));
  const Time now = clock_.now();
  CO_TRY(const auto expires_at, expiry_for(spec, maker, now));
  const Issued issued{{.id = KeyId::random(),
                       .tenant = tenant,
                       .name = spec.name,
                       .role = spec.role,
                       .created_by = maker ? std::optional{maker->id} : std::nullopt,
                       .created_at = now,
                       .expires_at = expires_at},
                      std::string{kKeyPrefix} + to_hex(random_bytes(32))};
  const store::HashedKey hashed{sha256(issued.secret), issued.key};
  CO_TRY(co_await store_.write(Survives::kPowerCut, [&](Database& db) -> Result<> {
    TRY(const int64_t count, store::count_valid_keys(db, tenant, now));
    if (count >= kMostKeys)
      return fail(Code::kConflict, "tenant {} has {} keys; revoke some", tenant.name, count);
    TRY(store::trim_ended_keys(db, tenant, now, kMostKeys));
    return store::insert_key(db, hashed);
  }));
  // So that keys which come and go do not add up. Whoever waits for the end of one holds its entry.
  std::erase_if(ids_, [&](const auto& entry) {
    const ApiKey& key = entries_.at(entry.second)->key;
    return key.tenant == tenant && !key.check_valid(now) && entries_.erase(entry.second) > 0;
  });
  hold(hashed.hash, issued.key);
  co_return issued;
}

Task<Result<Page<ApiKey>>> Keys::list(TenantId tenant, PageRequest page) {
  co_return co_await store_.read([&](Database& db) { return store::list_keys(db, tenant, page); });
}

Task<Result<ApiKey>> Keys::revoke(TenantId tenant, KeyId id) {
  const Time now = clock_.now();
  CO_TRY(const ApiKey revoked,
         co_await store_.write_even_if_full(Survives::kPowerCut, [&](Database& db) -> Result<ApiKey> {
           TRY(ApiKey key, store::revoke_key(db, tenant, id, now));
           if (!key.is_first) return key;
           return fail(
               Code::kConflict,
               "this is the first key; to end it, remove api-key from the data directory and restart");
         }));
  end(revoked);
  co_return revoked;
}

// The look-up's timing can tell only of a hash, which gives nothing of a key away.
Result<ApiKey> Keys::authenticate(std::string secret) const {
  const auto found = ids_.find(hash_of_key(std::move(secret)).value_or(""));
  return found == ids_.end() ? not_valid() : find_valid(found->second);
}

// Its entry is for the rest of this request. With no place in `ids_`, it lets no later one in.
Task<Result<ApiKey>> Keys::authenticate_visitor(std::string secret) {
  const auto hash = hash_of_key(std::move(secret));
  if (!hash) co_return not_valid();
  CO_TRY(const auto key, co_await store_.read([&](Database& db) { return store::find_key(db, *hash); }));
  if (!key || key->rank() != Role::kOperator) co_return not_valid();
  CO_TRY(key->check_valid(clock_.now()));
  auto& entry = entries_[key->id];
  if (!entry) (entry = std::make_shared<Entry>())->key = *key;
  entry->visitors_hash = *hash;
  co_return *key;
}

Result<ApiKey> Keys::find_valid(KeyId id) const {
  const auto found = entries_.find(id);
  if (found == entries_.end()) return not_valid();
  TRY(found->second->key.check_valid(clock_.now()));
  return found->second->key;
}

void Keys::note_use(KeyId id) {
  const auto found = entries_.find(id);
  if (found == entries_.end()) return;
  ApiKey& key = found->second->key;
  const Time now = clock_.now();
  if (key.last_used_at && now < *key.last_used_at + kUseInterval) return;
  key.last_used_at = now;
  saves_.spawn(save_use(key));
}

Task<> Keys::save_use(ApiKey key) {
  const auto saved = co_await store_.write(Survives::kCrash, [&](Database& db) {
    return store::note_key_use(db, key.tenant, key.id, *key.last_used_at);
  });
  if (!saved) log::warning("record the use of {}: {}", key.id.text(), saved.error().message);
}

Task<Error> Keys::wait_for_end(KeyId id) {
  const auto found = entries_.find(id);
  if (found == entries_.end()) co_return not_valid().error();
  const std::shared_ptr<Entry> entry = found->second;
  while (true) {
    const Time now = clock_.now();
    if (const Result<> valid = entry->key.check_valid(now); !valid) co_return valid.error();
    if (const auto hash = entry->visitors_hash) {
      co_await clock_.sleep(kVisitorCheckInterval);
      const auto stored = co_await store_.read([hash](Database& db) { return store::find_key(db, *hash); });
      if (stored) entry->key.revoked_at = *stored ? (*stored)->revoked_at : now;
    } else if (const auto end = entry->key.expires_at) {
      co_await race(entry->wait_until_revoked(), clock_.sleep(std::min<Duration>(*end - now, kLongestSleep)));
    } else {
      co_await entry->wait_until_revoked();
    }
  }
}

}  // namespace airlock::control
