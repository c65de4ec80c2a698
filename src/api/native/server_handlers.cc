// The server itself, and its templates.
#include <algorithm>

#include "api/native/call.h"
#include "api/native/handlers.h"
#include "api/native/replies.h"

namespace airlock::api::native {

// The server listens only once a create would work.
Task<Result<>> get_health(Call& call) { return call.reply(Json::object({{"status", "ok"}})); }

Task<Result<>> get_openapi(Call& call) { return call.reply(call.services.openapi); }
Task<Result<>> get_frozen_openapi(Call& call) { return call.reply(call.services.frozen_openapi); }

Task<Result<>> get_info(Call& call) {
  CO_TRY(const NodeInfo node, co_await call.services.control.node_info());
  co_return co_await call.reply(Json::object({{"version", AIRLOCK_VERSION},
                                              {"isolation", name_of(node.isolation)},
                                              {"vmm_version", node.vmm_version}}));
}

Task<Result<>> list_templates(Call& call) {
  constexpr std::string_view kList = "templates";
  const PageRequest request = call.page();
  CO_TRY(const size_t size, page_size(request));
  CO_TRY(const std::string after, request.cursor ? parse_cursor(kList, *request.cursor) : "");
  CO_TRY(NodeInfo node, co_await call.services.control.node_info());

  Page<Template> page{.items = std::move(node.templates)};
  std::erase_if(page.items, [&](const Template& item) { return item.name <= after; });
  std::ranges::sort(page.items, {}, &Template::name);
  if (page.items.size() > size) {
    page.items.resize(size);
    page.next_cursor = make_cursor(kList, page.items.back().name);
  }
  co_return co_await call.reply(page_json(page, template_json));
}

Task<Result<>> get_template(Call& call) {
  const std::string_view name = call.match.parameter("name");
  CO_TRY(const NodeInfo node, co_await call.services.control.node_info());
  const auto found = std::ranges::find_if(node.templates, [&](const Template& item) {
    return item.name == name || std::ranges::count(item.aliases, name) > 0;
  });
  if (found == node.templates.end()) co_return fail(Code::kNotFound, "there is no such template");
  co_return co_await call.reply(template_json(*found));
}

}  // namespace airlock::api::native
