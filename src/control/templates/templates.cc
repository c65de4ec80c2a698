#include "control/templates/templates.h"

#include <algorithm>

#include "control/templates/builds.h"
#include "control/templates/collector.h"
#include "store/builds.h"
#include "store/store.h"
#include "store/templates.h"

namespace airlock::control {
namespace {

using store::Database;
using store::Survives;

ChosenTemplate choose(const Template& base) {
  return {.name = base.name, .digest = base.digest, .resources = base.resources};
}

Result<> check_tags(const std::vector<std::string>& tags) {
  if (tags.empty()) return invalid_field("tags", "must not be empty");
  return validate_tags(tags);
}

}  // namespace

ChosenTemplate ChosenTemplate::of(std::string name, std::shared_ptr<const Release> release) {
  ChosenTemplate chosen{.name = std::move(name), .digest = release->digest, .resources = release->resources};
  chosen.release = std::move(release);
  return chosen;
}

bool Templates::is_the_nodes(std::string_view name) const {
  return std::ranges::any_of(the_nodes_, [&](const Template& entry) { return answers_to(entry, name); });
}

Result<> Templates::check_changeable(std::string_view field, const std::string& name) const {
  if (!is_the_nodes(name)) return validate_template_name(field, name);
  return invalid_field(field, fmt::format("{} comes with Airlock, and cannot be changed or deleted", name));
}

Task<Result<ChosenTemplate>> Templates::resolve(TenantId tenant, std::string reference) {
  CO_TRY(const TemplateRef parsed, TemplateRef::parse(reference));
  if (is_the_nodes(parsed.name)) {
    CO_TRY(const Template base, resolve_template(reference, the_nodes_));
    if (base.digest.empty()) co_return fail(Code::kNoCapacity, "no node has joined the cluster yet");
    co_return choose(base);
  }
  CO_TRY(auto release, co_await follow(tenant, parsed));
  if (!release && parsed.tag == kLatestTag && builds_.is_built_in(parsed.name)) {
    CO_TRY(co_await builds_.demand_built_in(tenant, parsed.name));
    CO_TRY(release, co_await follow(tenant, parsed));
  }
  if (release) co_return ChosenTemplate::of(parsed.name, std::move(release));

  CO_TRY(auto others, co_await store_.read([&](Database& db) {
    return store::some_references(db, tenant, parsed.name, kMostListedTemplates + 1);
  }));
  for (const std::string& name : builds_.built_in_names()) {
    std::string latest = fmt::format("{}:{}", name, kLatestTag);
    std::erase(others, latest);
    others.insert(others.begin(), std::move(latest));
  }
  co_return unknown_template(reference, the_nodes_, others);
}

Task<Result<bool>> Templates::is_built(TenantId tenant, std::string reference) {
  CO_TRY(const TemplateRef parsed, TemplateRef::parse(reference));
  CO_TRY(const auto found,
         co_await store_.read([&](Database& db) { return store::follow(db, tenant, parsed); }));
  co_return found.has_value();
}

// Null if it leads nowhere.
Task<Result<std::shared_ptr<const Release>>> Templates::follow(const TenantId& tenant,
                                                               const TemplateRef& reference) {
  const Mutex::Lock lock = co_await collector_.hold_off();
  CO_TRY(auto found,
         co_await store_.read([&](Database& db) { return store::follow(db, tenant, reference); }));
  if (!found) co_return nullptr;
  if (reference.tag == kLatestTag) builds_.notice_edition(tenant, reference.name, found->edition);
  co_return collector_.pin_release(tenant, std::move(found->release));
}

// A release stays while a sandbox or a snapshot has its digest, so any other that one has is of some `base`.
Task<Result<ChosenTemplate>> Templates::find_release(TenantId tenant, std::string digest) {
  const auto base = std::ranges::find(the_nodes_, digest, &Template::digest);
  if (base != the_nodes_.end()) co_return choose(*base);
  const Mutex::Lock lock = co_await collector_.hold_off();
  std::string name;
  CO_TRY(auto release, co_await store_.read([&](Database& db) -> Result<std::optional<Release>> {
    TRY(auto found, store::find_release(db, tenant, digest));
    TRY(name, store::name_of_release(db, tenant, digest));
    if (found) return found;
    TRY(const bool is_known, store::is_an_origin(db, tenant, digest));
    if (!is_known) return no_such_template(digest);
    return std::nullopt;
  }));
  if (!release) co_return choose(the_nodes_.at(0));
  co_return ChosenTemplate::of(std::move(name), collector_.pin_release(tenant, *std::move(release)));
}

Task<Result<Page<BuiltTemplate>>> Templates::list(TenantId tenant, PageRequest page) {
  co_return co_await store_.read([&](Database& db) { return store::list_templates(db, tenant, page); });
}

Task<Result<BuiltTemplate>> Templates::get(TenantId tenant, std::string name) {
  CO_TRY(validate_template_name("name", name));
  co_return co_await store_.read([&](Database& db) { return store::get_template(db, tenant, name); });
}

Task<Result<BuildId>> Templates::tag(TenantId tenant, std::string reference, std::vector<std::string> tags) {
  CO_TRY(const TemplateRef parsed, TemplateRef::parse(reference));
  CO_TRY(check_changeable("template", parsed.name));
  CO_TRY(check_tags(tags));
  const Time now = clock_.now();
  CO_TRY(const BuildId build,
         co_await store_.write(Survives::kPowerCut, [&](Database& db) -> Result<BuildId> {
           TRY(const auto found, store::follow(db, tenant, parsed));
           if (!found) return no_such_template(reference);
           TRY(store::put_tags(db, tenant, parsed.name, tags, *found, now));
           return found->build;
         }));
  collector_.collect_soon();
  co_return build;
}

Task<Result<>> Templates::untag(TenantId tenant, std::string name, std::vector<std::string> tags) {
  CO_TRY(check_changeable("name", name));
  CO_TRY(check_tags(tags));
  CO_TRY(co_await store_.write_even_if_full(Survives::kPowerCut, [&, now = clock_.now()](Database& db) {
    return store::erase_tags(db, tenant, name, tags, now);
  }));
  collector_.collect_soon();
  co_return Result<>{};
}

// Its builds end in the same transaction, so none can bring it back or tag a later template of its name.
Task<Result<>> Templates::remove(TenantId tenant, std::string name) {
  CO_TRY(check_changeable("name", name));
  const Error why{.code = Code::kConflict, .message = "the template was deleted"};
  const Time now = clock_.now();
  CO_TRY(co_await store_.write_even_if_full(Survives::kPowerCut, [&](Database& db) -> Result<> {
    TRY(store::erase_template(db, tenant, name));
    return store::cancel_builds(db, tenant, name, why.message, now);
  }));
  builds_.notice_removal(tenant, name, why);
  collector_.collect_soon();
  co_return Result<>{};
}

}  // namespace airlock::control
