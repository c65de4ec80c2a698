// What a backup and a change of the master key ask of the database. None of it migrates, so each takes any
// schema up to this program's.
#pragma once

#include <functional>

#include "store/secrets.h"

namespace airlock::store {

// The number of migrations that it has had. Refuses a newer Airlock's.
Result<size_t> schema_of(Database& db);

// Keeps every other connection from writing for as long as `meanwhile` runs, and then copies the database, as
// it was during that call, to the new file `copy`. A server's write waits five seconds for its turn.
Result<> copy_at_a_standstill(const Path& database, const Path& copy,
                              const std::function<Result<>()>& meanwhile);

// Each visit may change what it is given, and that is stored.
struct SealedVisitor {
  std::function<Result<>(const TenantId&, SealedSecret&)> secret;
  std::function<Result<>(const TenantId&, const std::string& owner, std::string& document)> policy;
};

// Visits every secret, and every policy that may be sealed. A secret's record has only its name, id and
// version.
Result<> visit_sealed(Database& db, const SealedVisitor& visitor);

// Erases the caches whose keys are registries' logins, hashed under the master key.
Result<> forget_keyed_caches(Database& db);

// Writes the file afresh and empties its log, so that neither has a trace of what was replaced. Durable.
Result<> scrub(Database& db);

}  // namespace airlock::store
