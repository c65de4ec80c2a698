// Finding, tagging and deleting templates.
#include <algorithm>

#include "api/e2b/errors.h"
#include "api/e2b/handlers.h"
#include "api/e2b/requests.h"
#include "api/e2b/template_json.h"
#include "model/template_ref.h"
#include "model/time_text.h"

namespace airlock::api::e2b {
namespace {

constexpr uint64_t kMostBuildsSearched = 100;

control::Templates& templates(const Call& call) { return call.services.control.templates(); }

Failure no_such_template(std::string_view name) {
  return fail(Code::kNotFound, "template {} was not found", name);
}

// A template that does not exist is the request's fault on /v1, and is not found here.
template <typename T>
Result<T> missing_is_not_found(Result<T> result) {
  if (!result && detail_of(result.error(), "field") == "template") result.error().code = Code::kNotFound;
  return result;
}

Task<Result<Template>> find_base(const Call& call, const TemplateName& name) {
  CO_TRY(const NodeInfo node, co_await call.services.control.node_info());
  co_return resolve_template(name.has_default_tag() ? name.name : name.text(), node.templates);
}

// As /v1 spells it. The id of a build stands for its release, as a tag does.
Task<std::string> reference_of(const Call& call, const TemplateName& name) {
  if (const auto uuid = Uuid::parse(name.tag.value_or(""))) {
    const auto build = co_await call.services.control.builds().get(call.tenant, BuildId{*uuid});
    if (build && build->release) co_return fmt::format("{}@{}", name.name, *build->release);
  }
  co_return name.template_ref();
}

// Its status is that of its newest build for the usual tag, so that a failed `web:trial` does not mark `web`.
Task<Result<Json>> describe(const Call& call, const BuiltTemplate& built) {
  CO_TRY(const auto builds, co_await call.services.control.builds().list(call.tenant, built.name,
                                                                         {.limit = kMostBuildsSearched}));
  const bool has_usual_tag = std::ranges::count(built.tags, kLatestTag, &Tag::name) > 0;
  const auto shown = std::ranges::find_if(builds.items, [&](const Build& build) {
    return !has_usual_tag || std::ranges::count(build.target.tags, kLatestTag) > 0;
  });
  co_return template_json(built, shown == builds.items.end() ? std::nullopt : std::optional{*shown});
}

Task<Result<>> send_list(Call& call, PageRequest page) {
  CO_TRY(const auto found, co_await templates(call).list(call.tenant, std::move(page)));
  Json items = Json::array();
  for (const BuiltTemplate& built : found.items) {
    CO_TRY(const Json item, co_await describe(call, built));
    items.push(item);
  }
  co_return co_await call.reply_page(std::move(items), found.next_cursor);
}

}  // namespace

Task<Result<std::string>> choose_template(const Call& call, const TemplateName& name) {
  if (const auto base = co_await find_base(call, name)) co_return base->name;
  std::string reference = co_await reference_of(call, name);
  CO_TRY(missing_is_not_found(co_await templates(call).resolve(call.tenant, reference)));
  co_return reference;
}

Task<bool> is_template(const Call& call, std::string name) {
  const TemplateName untagged{.name = name};
  if (co_await find_base(call, untagged)) co_return true;
  co_return (co_await templates(call).get(call.tenant, std::move(name))).has_value();
}

Task<Result<BuiltTemplate>> find_built_template(const Call& call) {
  const auto name = TemplateName::parse("templateID", call.match.parameter("name"));
  if (!name) co_return no_such_template(call.match.parameter("name"));
  auto built = co_await templates(call).get(call.tenant, name->name);
  if (!built && built.error().code == Code::kInvalid) co_return no_such_template(name->name);
  co_return built;
}

Task<Result<>> list_all_templates(Call& call) { return send_list(call, {.limit = kMostUnpaged}); }

Task<Result<>> list_templates(Call& call) {
  CO_TRY(PageRequest page, read_page(call.request()));
  co_return co_await send_list(call, std::move(page));
}

Task<Result<>> get_template(Call& call) {
  CO_TRY(const BuiltTemplate built, co_await find_built_template(call));
  CO_TRY(Json json, co_await describe(call, built));
  co_return co_await call.reply(200, std::move(json));
}

Task<Result<>> find_alias(Call& call) {
  const auto name = TemplateName::parse("alias", call.match.parameter("name"));
  bool exists = name && co_await is_template(call, name->name);
  if (exists && name->tag && !co_await find_base(call, *name)) {
    std::string reference = co_await reference_of(call, *name);
    exists = (co_await templates(call).is_built(call.tenant, std::move(reference))).value_or(false);
  }
  if (!exists) co_return no_such_template(call.match.parameter("name"));
  co_return co_await call.reply(200, Json::object({{"templateID", name->name}, {"public", false}}));
}

Task<Result<>> publish_template(Call& call) {
  CO_TRY(const BuiltTemplate built, co_await find_built_template(call));
  if (call.body()["public"].boolean() == true) co_return not_supported("a public template");
  co_return co_await call.reply(200, Json::object({{"names", Json::array({built.name})}}));
}

// With a tag, only that goes.
Task<Result<>> delete_template(Call& call) {
  const auto built = co_await find_built_template(call);
  if (!built && built.error().code != Code::kNotFound) co_return Failure{built.error()};
  if (!built) co_return co_await delete_snapshot(call);
  CO_TRY(const TemplateName name, TemplateName::parse("templateID", call.match.parameter("name")));
  const std::vector tags{swap_tag(name.tag.value_or(""))};
  CO_TRY(co_await (name.tag ? templates(call).untag(call.tenant, name.name, tags)
                            : templates(call).remove(call.tenant, name.name)));
  co_return co_await call.reply_done();
}

Task<Result<>> list_tags(Call& call) {
  CO_TRY(const BuiltTemplate built, co_await find_built_template(call));
  co_return co_await call.reply(200, Json::array_of(built.tags, [](const Tag& tag) {
                                  return Json::object({{"tag", swap_tag(tag.name)},
                                                       {"buildID", tag.build.uuid.text()},
                                                       {"createdAt", format_time(tag.created_at)}});
                                }));
}

Task<Result<>> assign_tags(Call& call) {
  CO_TRY(const TemplateName target, TemplateName::parse("target", call.body()["target"].text()));
  CO_TRY(const auto tags, read_tags(call.body()["tags"], target.name));
  std::string reference = co_await reference_of(call, target);
  CO_TRY(const BuildId build,
         missing_is_not_found(co_await templates(call).tag(call.tenant, std::move(reference), tags)));
  co_return co_await call.reply(201,
                                Json::object({{"buildID", build.uuid.text()}, {"tags", tags_json(tags)}}));
}

Task<Result<>> remove_tags(Call& call) {
  CO_TRY(const TemplateName name, TemplateName::parse("name", call.body()["name"].text()));
  CO_TRY(auto tags, read_tags(call.body()["tags"], name.name));
  if (std::ranges::count(tags, swap_tag(TemplateName::kDefaultTag)) > 0) {
    co_return invalid_field("tags", "must not have default; delete the template instead");
  }
  CO_TRY(co_await templates(call).untag(call.tenant, name.name, std::move(tags)));
  co_return co_await call.reply_done();
}

}  // namespace airlock::api::e2b
