#include "store/idempotency.h"

namespace airlock::store {
namespace {

std::string fingerprint_of(const Request& request) {
  return fmt::format("{} {}", request.target ? request.target->text() : "", request.idempotency->fingerprint);
}

}  // namespace

Result<std::optional<std::string>> find_replay(Database& db, const Request& request) {
  if (!request.idempotency) return std::nullopt;
  TRY(const auto rows,
      db.query("SELECT fingerprint, result_id FROM idempotency_keys "
               "WHERE tenant = ? AND scope = ? AND request_key = ? AND expires_at > ?",
               {request.tenant.name, request.idempotency->scope, request.idempotency->key, request.now}));
  if (rows.empty()) return std::nullopt;
  if (rows[0][0].text() != fingerprint_of(request)) return key_reused();
  return rows[0][1].text();
}

// The conflict is with a record that has expired and is not yet swept.
Result<> record_replay(Database& db, const Request& request, const std::string& result_id) {
  if (!request.idempotency) return {};
  return db.defer(
      "INSERT INTO idempotency_keys (tenant, scope, request_key, fingerprint, result_id, expires_at) "
      "VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (tenant, scope, request_key) DO UPDATE SET "
      "fingerprint = excluded.fingerprint, result_id = excluded.result_id, expires_at = excluded.expires_at",
      {request.tenant.name, request.idempotency->scope, request.idempotency->key, fingerprint_of(request),
       result_id, request.now + kReplayLifetime});
}

}  // namespace airlock::store
