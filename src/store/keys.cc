#include "store/keys.h"

#include "store/columns.h"

namespace airlock::store {
namespace {

constexpr std::string_view kList = "keys";
constexpr std::string_view kFirst = "bootstrap";
constexpr std::string_view kIsValid = "(revoked_at IS NULL AND (expires_at IS NULL OR expires_at > ?))";
constexpr std::string_view kColumns =
    "hash, tenant, id, name, role, origin, created_by, created_at, expires_at, revoked_at, last_used_at";

std::optional<Time> time_or_nothing(const Value& column) {
  return column.is_null() ? std::nullopt : std::optional{column.time()};
}

Result<std::vector<HashedKey>> select(Database& db, std::string_view rest, const Parameters& parameters) {
  TRY(const auto rows, db.query(fmt::format("SELECT {} FROM api_keys {}", kColumns, rest), parameters));
  std::vector<HashedKey> found;
  for (const Row& row : rows) {
    ApiKey key{.tenant = {row[1].text()},
               .name = row[3].text(),
               .is_first = row[5].text() == kFirst,
               .created_at = row[7].time(),
               .expires_at = time_or_nothing(row[8]),
               .revoked_at = time_or_nothing(row[9]),
               .last_used_at = time_or_nothing(row[10])};
    TRY(key.id, decode(row[2], KeyId::parse));
    TRY(key.role, decode(row[4], parse_role));
    if (!row[6].is_null()) {
      TRY(key.created_by, decode(row[6], KeyId::parse));
    }
    found.push_back({row[0].text(), std::move(key)});
  }
  return found;
}

}  // namespace

Result<> insert_key(Database& db, const HashedKey& hashed) {
  const ApiKey& key = hashed.key;
  // clang-format off
  const Parameters values{hashed.hash, key.tenant.name, key.id.text(), key.name, name_of(key.role),
                          key.is_first ? kFirst : "issued", text_or_null(key.created_by),
                          key.created_at, key.expires_at, key.revoked_at, key.last_used_at};
  // clang-format on
  return db.defer(fmt::format("INSERT INTO api_keys ({}) VALUES ({})", kColumns, marks(values.size())),
                  values);
}

Result<std::optional<ApiKey>> find_key(Database& db, const std::string& hash) {
  TRY(const auto found, select(db, "WHERE hash = ?", {hash}));
  if (found.empty()) return std::nullopt;
  return found.front().key;
}

Result<int64_t> count_valid_keys(Database& db, const TenantId& tenant, Time now) {
  TRY(const auto rows,
      db.query(fmt::format("SELECT count(*) FROM api_keys WHERE tenant = ? AND {}", kIsValid),
               {tenant.name, now}));
  return rows[0][0].integer();
}

Result<> trim_ended_keys(Database& db, const TenantId& tenant, Time now, int64_t keep) {
  const std::string ended = fmt::format("FROM api_keys WHERE tenant = ? AND NOT {}", kIsValid);
  return db.defer(
      fmt::format("DELETE {0} AND id NOT IN (SELECT id {0} ORDER BY created_at DESC LIMIT ?)", ended),
      {tenant.name, now, tenant.name, now, keep});
}

Result<Page<ApiKey>> list_keys(Database& db, const TenantId& tenant, const PageRequest& page) {
  TRY(const size_t size, page_size(page));
  TRY(const auto after, Position::from(kList, page));
  TRY(auto found,
      select(db, "WHERE tenant = ? AND (created_at, id) < (?, ?) ORDER BY created_at DESC, id DESC LIMIT ?",
             {tenant.name, after.created_at, after.id, size + 1}));
  Page<ApiKey> keys;
  for (HashedKey& hashed : found) keys.items.push_back(std::move(hashed.key));
  if (keys.items.size() > size) {
    keys.items.pop_back();
    keys.next_cursor = Position{keys.items.back().created_at, keys.items.back().id.text()}.to_cursor(kList);
  }
  return keys;
}

Result<ApiKey> revoke_key(Database& db, const TenantId& tenant, KeyId id, Time now) {
  TRY(db.defer("UPDATE api_keys SET revoked_at = ? WHERE tenant = ? AND id = ? AND revoked_at IS NULL",
               {now, tenant.name, id.text()}));
  TRY(auto found, select(db, "WHERE tenant = ? AND id = ?", {tenant.name, id.text()}));
  if (found.empty()) return fail(Code::kNotFound, "there is no key {}", id.text());
  return std::move(found[0].key);
}

Result<> note_key_use(Database& db, const TenantId& tenant, KeyId id, Time now) {
  return db.defer("UPDATE api_keys SET last_used_at = ? WHERE tenant = ? AND id = ?",
                  {now, tenant.name, id.text()});
}

Result<> replace_first_key(Database& db, const HashedKey& hashed) {
  TRY(db.defer("DELETE FROM api_keys WHERE origin = ? AND hash <> ?", {kFirst, hashed.hash}));
  TRY(const auto same, select(db, "WHERE hash = ?", {hashed.hash}));
  if (same.empty()) return insert_key(db, hashed);
  if (same[0].key.is_first) return {};
  return fail(Code::kConflict,
              "the first API key is one that was issued, as {}; remove its file to get a new one",
              same[0].key.id.text());
}

Result<std::vector<HashedKey>> read_all_keys(Database& db) {
  return select(db, "WHERE " + is_of_shards_tenants(db), {});
}

Result<> insert_holder(Database& db, const TenantId& tenant, SandboxId sandbox, KeyId key) {
  return db.defer(
      "INSERT INTO token_holders (tenant, sandbox_id, key_id) "
      "SELECT s.tenant, s.id, k.id FROM sandboxes s JOIN api_keys k ON k.tenant = s.tenant "
      "WHERE s.tenant = ? AND s.id = ? AND k.id = ? ON CONFLICT DO NOTHING",
      {tenant.name, sandbox.text(), key.text()});
}

Result<> erase_holder(Database& db, const TenantId& tenant, SandboxId sandbox, KeyId key) {
  return db.defer("DELETE FROM token_holders WHERE tenant = ? AND sandbox_id = ? AND key_id = ?",
                  {tenant.name, sandbox.text(), key.text()});
}

Result<std::map<SandboxId, std::vector<KeyId>>> read_all_holders(Database& db) {
  TRY(const auto rows,
      db.query("SELECT sandbox_id, key_id FROM token_holders WHERE " + is_of_shards_tenants(db)));
  std::map<SandboxId, std::vector<KeyId>> holders;
  for (const Row& row : rows) {
    TRY(const SandboxId sandbox, decode(row[0], SandboxId::parse));
    TRY(const KeyId key, decode(row[1], KeyId::parse));
    holders[sandbox].push_back(key);
  }
  return holders;
}

}  // namespace airlock::store
