// Templates and their tags: the node's own, and those that the tenant has built.
#include <algorithm>

#include "api/native/call.h"
#include "api/native/handlers.h"
#include "api/native/replies.h"
#include "control/templates/templates.h"
#include "model/time_text.h"

namespace airlock::api::native {
namespace {

constexpr size_t kTypicalTemplateJsonBytes = kKiB;

control::Templates& templates(Call& call) { return call.services.control.templates(); }
std::string in_path(const Call& call, std::string_view name) {
  return std::string{call.match.parameter(name)};
}

// Of a Release, or of one of the node's templates.
template <typename Content>
Json variant_json(std::string_view reference, const Content& content, const Json& build_id) {
  return Json::object({{"reference", reference},
                       {"content_hash", content.digest},
                       {"build_id", build_id},
                       {"runtime", "fc"},
                       {"arch", "x86_64"},
                       {"built_at", format_time(content.built_at)},
                       {"artifact_size_bytes", content.size_bytes},
                       {"has_base_snapshot", true},
                       {"base_snapshot_size_bytes", {}},
                       {"snapshots", Json::array()},
                       {"resources", resources_json(content.resources)}});
}

Json template_json(const Template& source) {
  const std::string built_at = format_time(source.built_at);
  return Json::object({{"name", source.name},
                       {"aliases", Json::array_of(source.aliases)},
                       {"description", source.description},
                       {"created_at", built_at},
                       {"updated_at", built_at},
                       {"variants", Json::array({variant_json(source.name + ":latest", source, {})})}});
}

Json built_template_json(const BuiltTemplate& built) {
  const auto tag_json = [&](const Tag& tag) {
    return variant_json(fmt::format("{}:{}", built.name, tag.name), tag.release, tag.build.text());
  };
  return Json::object({{"name", built.name},
                       {"aliases", Json::array()},
                       {"description", ""},
                       {"created_at", format_time(built.created_at)},
                       {"updated_at", format_time(built.updated_at)},
                       {"variants", Json::array_of(built.tags, tag_json)}});
}

Task<Result<>> reply_with_built(Call& call) {
  CO_TRY(const BuiltTemplate built, co_await templates(call).get(call.tenant, in_path(call, "name")));
  co_return co_await call.reply(built_template_json(built));
}

}  // namespace

// The node's templates lead the first page. If they fill it, the second begins at `first_built`.
Task<Result<>> list_templates(Call& call) {
  const std::string first_built = make_cursor("built", "first");
  PageRequest request = call.page();
  CO_TRY(const size_t size, page_size(request));
  CO_TRY(NodeInfo node, co_await call.services.control.node_info());
  if (request.cursor) node.templates.clear();
  if (request.cursor == first_built) request.cursor.reset();

  const bool is_full = node.templates.size() >= size;
  request.limit = is_full ? 1 : size - node.templates.size();
  CO_TRY(auto built, co_await templates(call).list(call.tenant, request));
  if (is_full && !built.items.empty()) built = {.next_cursor = first_built};

  Json json = co_await call.services.compute(built.items.size() * kTypicalTemplateJsonBytes, [&] {
    Json data = Json::array_of(node.templates, template_json);
    for (const BuiltTemplate& item : built.items) data.push(built_template_json(item));
    return Json::object({{"data", data}, {"next_cursor", built.next_cursor}});
  });
  co_return co_await call.reply(std::move(json));
}

Task<Result<>> get_template(Call& call) {
  const std::string name = in_path(call, "name");
  CO_TRY(const NodeInfo node, co_await call.services.control.node_info());
  const auto found = std::ranges::find_if(node.templates, [&](const Template& item) {
    return item.name == name || std::ranges::count(item.aliases, name) > 0;
  });
  co_return co_await (found != node.templates.end() ? call.reply(template_json(*found))
                                                    : reply_with_built(call));
}

Task<Result<>> delete_template(Call& call) {
  CO_TRY(co_await templates(call).remove(call.tenant, in_path(call, "name")));
  co_return co_await call.exchange.reply({.status = call.route.status});
}

Task<Result<>> put_tag(Call& call) {
  const std::string name = in_path(call, "name");
  const std::string to = call.body()["to"].text();
  const std::string reference = fmt::format("{}{}{}", name, to.contains(':') ? '@' : ':', to);
  CO_TRY(co_await templates(call).tag(call.tenant, reference, {in_path(call, "tag")}));
  co_return co_await reply_with_built(call);
}

Task<Result<>> delete_tag(Call& call) {
  CO_TRY(co_await templates(call).untag(call.tenant, in_path(call, "name"), {in_path(call, "tag")}));
  co_return co_await call.exchange.reply({.status = call.route.status});
}

}  // namespace airlock::api::native
