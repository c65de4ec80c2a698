// Builds and their logs. One that is not the tenant's is kNotFound.
#pragma once

#include <span>

#include "model/build.h"
#include "model/page.h"
#include "store/database.h"

namespace airlock::store {

// Of a tenant's builds that have ended, this many are kept, and those that a tag or an image comes from.
inline constexpr int64_t kMostEndedBuilds = 500;

// Erases those that it is one too many for.
Result<> insert_build(Database& db, const Build& build);

// Writes its state, failure, release and end. One that has ended stays as it is.
Result<> update_build(Database& db, const Build& build);

// Ends all the template's that have not ended.
Result<> cancel_builds(Database& db, const TenantId& tenant, const std::string& name,
                       const std::string& reason, Time now);

Result<Build> get_build(Database& db, const TenantId& tenant, BuildId id);
Result<int64_t> count_waiting_builds(Database& db, const TenantId& tenant);

// Newest first.
Result<Page<Build>> list_builds(Database& db, const TenantId& tenant, const std::optional<std::string>& name,
                                const PageRequest& page);

// Lines are numbered from 0, and hold no NUL.
Result<> append_lines(Database& db, const TenantId& tenant, BuildId id, size_t first,
                      std::span<const BuildLine> lines);
Result<std::vector<BuildLine>> get_lines(Database& db, const TenantId& tenant, BuildId id, size_t first,
                                         size_t most);

}  // namespace airlock::store
