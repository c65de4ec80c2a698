// Finds, tags and deletes the templates that tenants have built. Every call checks its input, and treats
// another tenant's template as a missing one.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "model/build.h"
#include "model/node.h"
#include "model/page.h"

namespace airlock::control {

// What a reference leads to. Its release stays while this is held.
struct ChosenTemplate {
  std::string name;
  std::string digest;
  Resources resources;
  std::shared_ptr<const Release> release;  // Null for `base`.
};

class Templates {
 public:
  // `base`, or one of the tenant's. kInvalid, with the field `template`, if there is none. A built-in one
  // that has not been built is kUnavailable, with the details `reason` (template_building) and `build`: this
  // starts that build.
  Task<Result<ChosenTemplate>> resolve(TenantId tenant, std::string reference);

  // By the digest that a sandbox or a snapshot has. It need not have a name any more.
  Task<Result<ChosenTemplate>> find_release(TenantId tenant, std::string digest);

  // By name. Neither gives `base`, which is the node's.
  Task<Result<Page<BuiltTemplate>>> list(TenantId tenant, PageRequest page);
  Task<Result<BuiltTemplate>> get(TenantId tenant, std::string name);

  // Makes or moves tags of the same template to where `reference` leads, and gives the build that made that.
  Task<Result<BuildId>> tag(TenantId tenant, std::string reference, std::vector<std::string> tags);

  // kNotFound, and nothing changes, unless all are there.
  Task<Result<>> untag(TenantId tenant, std::string name, std::vector<std::string> tags);

  // With its tags, and cancels its builds. Its sandboxes and their snapshots go on.
  Task<Result<>> remove(TenantId tenant, std::string name);
};

}  // namespace airlock::control
