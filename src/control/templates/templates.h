// Finds, tags and deletes the templates that tenants have built. Every call checks its input, and treats
// another tenant's template as a missing one.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/clock.h"
#include "model/build.h"
#include "model/node.h"
#include "model/page.h"
#include "model/template_ref.h"

namespace airlock::store {
class Store;
}

namespace airlock::control {

class Builds;
class Collector;

// What a reference leads to. Its release stays while this is held.
struct ChosenTemplate {
  static ChosenTemplate of(std::string name, std::shared_ptr<const Release> release);

  std::string name;
  std::string digest;
  Resources resources;
  std::shared_ptr<const Release> release;  // Null for `base`.
};

class Templates {
 public:
  Templates(store::Store& store, Clock& clock, Collector& collector, Builds& builds, const NodeInfo& node)
      : store_{store}, clock_{clock}, collector_{collector}, builds_{builds}, the_nodes_{node.templates} {}

  // `base`, or one of the tenant's. kInvalid, with the field `template`, if there is none. A built-in one
  // that has not been built is kUnavailable, with the details `reason` (template_building) and `build`: this
  // starts that build.
  Task<Result<ChosenTemplate>> resolve(TenantId tenant, std::string reference);

  // Whether it leads to a release of the tenant's now. Starts no build.
  Task<Result<bool>> is_built(TenantId tenant, std::string reference);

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

  // A cluster's `base` has no digest until a node has joined, and may get another with an upgrade.
  void notice_the_nodes(std::vector<Template> templates) { the_nodes_ = std::move(templates); }

  // Whether it is `base`, by that or another name.
  bool is_the_nodes(std::string_view name) const;

 private:
  Result<> check_changeable(std::string_view field, const std::string& name) const;
  Task<Result<std::shared_ptr<const Release>>> follow(const TenantId& tenant, const TemplateRef& reference);

  store::Store& store_;
  Clock& clock_;
  Collector& collector_;
  Builds& builds_;
  std::vector<Template> the_nodes_;
};

}  // namespace airlock::control
