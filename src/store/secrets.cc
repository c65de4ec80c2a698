#include "store/secrets.h"

#include "store/columns.h"

namespace airlock::store {

Result<> put_secret(Database& db, const TenantId& tenant, const SealedSecret& secret) {
  const SecretRecord& record = secret.record;
  TRY(erase_secret(db, tenant, record.name));
  return db.defer(
      "INSERT INTO secrets (tenant, name, id, version, sealed, created_at, updated_at, metadata) "
      "VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
      {tenant.name, record.name, record.id.text(), record.version, Blob{secret.sealed}, record.created_at,
       record.updated_at, pack(record.metadata)});
}

Result<std::map<TenantId, std::vector<SealedSecret>>> read_all_secrets(Database& db) {
  TRY(const auto rows,
      db.query(
          "SELECT name, id, version, sealed, created_at, updated_at, metadata, tenant FROM secrets WHERE " +
          is_of_shards_tenants(db)));
  std::map<TenantId, std::vector<SealedSecret>> secrets;
  for (const Row& row : rows) {
    TRY(const Uuid id, decode(row[1], Uuid::parse));
    secrets[{row[7].text()}].push_back({.record = {.id = id,
                                                   .name = row[0].text(),
                                                   .version = static_cast<uint64_t>(row[2].integer()),
                                                   .created_at = row[4].time(),
                                                   .updated_at = row[5].time(),
                                                   .metadata = unpack_environment(row[6])},
                                        .sealed = row[3].text()});
  }
  return secrets;
}

Result<> erase_secret(Database& db, const TenantId& tenant, const std::string& name) {
  return db.defer("DELETE FROM secrets WHERE tenant = ? AND name = ?", {tenant.name, name});
}

}  // namespace airlock::store
