// Templates and their tags. One that is not the tenant's is kNotFound.
#pragma once

#include "model/page.h"
#include "model/template_ref.h"
#include "store/releases.h"

namespace airlock::store {

// Counts a new build of the template, which is made if it is missing. kConflict if that, or the tags, would
// pass the tenant's limits.
Result<> count_build(Database& db, const TenantId& tenant, const BuildTarget& target, Time now);

// For a build that is starting: a number above those of the template's earlier ones.
Result<int64_t> take_place(Database& db, const TenantId& tenant, const std::string& name);

// Gives the template the release of a build that has ended, and moves the build's tags there, but for those
// that a build with a later place has moved.
Result<> publish(Database& db, const Build& build, int64_t place, const std::string& edition);

Result<std::optional<FoundRelease>> follow(Database& db, const TenantId& tenant,
                                           const TemplateRef& reference);

// That of some template that has the release, or empty.
Result<std::string> name_of_release(Database& db, const TenantId& tenant, const std::string& digest);

// The first `count` tags as references; those of the template `nearest` come first.
Result<std::vector<std::string>> some_references(Database& db, const TenantId& tenant,
                                                 const std::string& nearest, size_t count);

Result<BuiltTemplate> get_template(Database& db, const TenantId& tenant, const std::string& name);

// By name. A page stops early once it has kMostTags tags.
Result<Page<BuiltTemplate>> list_templates(Database& db, const TenantId& tenant, const PageRequest& page);

Result<> put_tags(Database& db, const TenantId& tenant, const std::string& name,
                  const std::vector<std::string>& tags, const FoundRelease& target, Time now);
Result<> erase_tags(Database& db, const TenantId& tenant, const std::string& name,
                    const std::vector<std::string>& tags, Time now);
Result<> erase_template(Database& db, const TenantId& tenant, const std::string& name);

}  // namespace airlock::store
