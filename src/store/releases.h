// Releases, and the images of first use that lead to them.
#pragma once

#include "model/build.h"
#include "store/database.h"

namespace airlock::store {

// A release, and what it was found by.
struct FoundRelease {
  Release release;
  BuildId build;
  std::string edition;  // Of a built-in template.
};

// One with an equal digest is the same, and stays as it is.
Result<> insert_release(Database& db, const TenantId& tenant, const Release& release, Time now);

Result<Release> get_release(Database& db, const TenantId& tenant, const std::string& digest);
Result<ReleaseSummary> get_release_summary(Database& db, const TenantId& tenant, const std::string& digest);
Result<std::optional<Release>> find_release(Database& db, const TenantId& tenant, const std::string& digest);

// Whether a sandbox or a snapshot comes from the template with this digest.
Result<bool> is_an_origin(Database& db, const TenantId& tenant, const std::string& digest);

// Has `key` lead to the release that `build` gave.
Result<> put_image(Database& db, const std::string& key, const Build& build);
Result<std::optional<FoundRelease>> find_image(Database& db, const TenantId& tenant, const std::string& key);

}  // namespace airlock::store
