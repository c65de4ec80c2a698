// A build: it is opened, given its files and its recipe, and then polled.
#include <algorithm>

#include "api/e2b/errors.h"
#include "api/e2b/handlers.h"
#include "api/e2b/recipes.h"
#include "api/e2b/requests.h"
#include "api/e2b/template_json.h"
#include "base/crypto.h"
#include "base/text.h"

namespace airlock::api::e2b {
namespace {

constexpr Duration kUploadUrlLife = 1h;
constexpr int64_t kMostLines = 100;

control::Builds& builds(const Call& call) { return call.services.control.builds(); }

// The build of the path, which must be one of the path's template.
Task<Result<Build>> find_build(const Call& call) {
  const auto missing = [&] {
    return fail(Code::kNotFound, "build {} was not found", call.match.parameter("build"));
  };
  const auto uuid = Uuid::parse(call.match.parameter("build"));
  const auto name = TemplateName::parse("templateID", call.match.parameter("name"));
  if (!uuid || !name) co_return missing();
  CO_TRY(Build build, co_await builds(call).get(call.tenant, BuildId{*uuid}));
  if (build.target.name != name->name) co_return missing();
  co_return build;
}

Task<Result<control::Builds::Progress>> read_log(const Call& call) {
  CO_TRY(const Build build, co_await find_build(call));
  CO_TRY(const auto offset, read_integer(call.request(), "logsOffset", 0, INT32_MAX));
  CO_TRY(const auto limit, read_integer(call.request(), "limit", 0, kMostLines));
  const auto most = static_cast<size_t>(limit.value_or(0) == 0 ? kMostLines : *limit);
  co_return co_await builds(call).read_log(call.tenant, build.id, offset.value_or(0), most, 0s);
}

}  // namespace

Task<Result<>> open_build(Call& call) {
  CO_TRY(BuildTarget target, read_target(call.body()));
  CO_TRY(const Build build, co_await builds(call).open(call.tenant, std::move(target)));
  const Json names = Json::array({build.target.name});
  co_return co_await call.reply(202, Json::object({{"templateID", build.target.name},
                                                   {"buildID", build.id.uuid.text()},
                                                   {"public", false},
                                                   {"names", names},
                                                   {"aliases", names},
                                                   {"tags", tags_json(build.target.tags)}}));
}

// A client sends no API key with the upload itself, so its URL is signed.
Task<Result<>> get_upload_url(Call& call) {
  const std::string key{call.match.parameter("hash")};
  CO_TRY(const bool present, co_await call.services.control.uploads().has(call.tenant, key));
  const int64_t expires = (call.services.clock.now() + kUploadUrlLife).time_since_epoch() / 1s;
  const KeyId signer = call.caller.key().id;
  const std::string url =
      fmt::format("{}/v3/templates/uploads/{}?tenant={}&signer={}&expires={}&signature={}",
                  call.services.options.public_url, key, to_hex(call.tenant.name), signer.text(), expires,
                  call.services.sessions.access().sign_upload(call.tenant, signer, key, expires));
  co_return co_await call.reply(201, Json::object({{"present", present}, {"url", url}}));
}

Task<Result<>> put_upload(Call& call) {
  const auto parameter = [&](std::string_view name) { return call.request().parameter(name).value_or(""); };
  const std::string key{call.match.parameter("hash")};
  const TenantId tenant{from_hex(parameter("tenant")).value_or("")};
  const int64_t expires = parse_number<int64_t>(parameter("expires")).value_or(0);
  const KeyId signer = KeyId::parse(parameter("signer")).value_or(KeyId{});
  if (!equal_in_constant_time(parameter("signature"),
                              call.services.sessions.access().sign_upload(tenant, signer, key, expires))) {
    co_return fail(Code::kUnauthenticated, "this URL's signature is wrong");
  }
  if (call.services.clock.now().time_since_epoch() / 1s > expires) {
    co_return fail(Code::kUnauthenticated, "this URL has expired; ask for another");
  }
  CO_TRY(co_await call.caller.show_token_of(signer));
  CO_TRY(co_await call.services.control.uploads().put(
      tenant, key, std::bind_front(&http::Exchange::read_piece, &call.exchange)));
  co_return co_await call.reply(200, Json::object());
}

Task<Result<>> start_build(Call& call) {
  CO_TRY(const Build build, co_await find_build(call));
  CO_TRY(Recipe recipe, read_recipe(call.body()));
  recipe::Source& source = recipe.stages.front().source;
  if (const auto* const other = std::get_if<recipe::OtherTemplate>(&source)) {
    SandboxSpec origin;
    CO_TRY(co_await choose_origin(call, other->reference, origin));
    source = origin.snapshot ? recipe::Source{*origin.snapshot} : recipe::OtherTemplate{origin.template_ref};
  }
  CO_TRY(co_await builds(call).start(call.tenant, build.id, std::move(recipe)));
  co_return co_await call.exchange.reply({.status = 202});
}

Task<Result<>> get_build_status(Call& call) {
  CO_TRY(const auto progress, co_await read_log(call));
  const Build& build = progress.build;
  Json json = Json::object({{"templateID", build.target.name},
                            {"buildID", build.id.uuid.text()},
                            {"status", status_of(build)},
                            {"logs", Json::array()},
                            {"logEntries", Json::array_of(progress.lines, line_json)}});
  if (status_of(build) == "error") {
    const BuildFailure failure = build.failure.value_or(BuildFailure{.message = "the build was cancelled"});
    Json reason = Json::object({{"message", failure.message}});
    json.add("reason", failure.step.empty() ? reason : reason.add("step", failure.step));
  }
  co_return co_await call.reply(200, std::move(json));
}

Task<Result<>> list_builds(Call& call) {
  CO_TRY(const BuiltTemplate owner, co_await find_built_template(call));
  CO_TRY(const PageRequest page, read_page(call.request()));
  CO_TRY(const auto found, co_await builds(call).list(call.tenant, owner.name, page));
  const auto wants = [&](std::string_view filter, std::string_view value) {
    const std::string_view listed = call.request().parameter(filter).value_or("");
    return listed.empty() || std::ranges::count(split(listed, ','), value) > 0;
  };
  Json items = Json::array();
  for (const Build& build : found.items) {
    const auto is_wanted = [&](const Tag& tag) {
      return tag.build == build.id && wants("tags", swap_tag(tag.name));
    };
    if (wants("statuses", status_of(build)) &&
        (wants("tags", "") || std::ranges::any_of(owner.tags, is_wanted))) {
      items.push(build_json(build, owner));
    }
  }
  co_return co_await call.reply_page(std::move(items), found.next_cursor);
}

}  // namespace airlock::api::e2b
