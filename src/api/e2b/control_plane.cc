#include "api/e2b/control_plane.h"

#include <algorithm>
#include <array>

#include "api/e2b/errors.h"

namespace airlock::api::e2b {
namespace {

// The largest policy, variables and metadata fit together.
constexpr size_t kMostBodyBytes = 256 * kKiB;

constexpr std::array<std::string_view, 9> kRoots{
    "sandboxes", "snapshots", "secrets", "templates", "volumes", "volumecontent", "teams", "v2", "v3"};

Failure explain_miss(std::span<const std::string> path, std::string_view allow) {
  const std::string_view root = path[path[0].size() == 2 && path.size() > 1 ? 1 : 0];
  if (root == "volumes" || root == "volumecontent") return not_supported("a volume");
  if (root == "teams") return not_supported("a team");
  if (allow.empty()) return fail(Code::kNotFound, "there is no such route");
  return with_detail(fail(Code::kInvalid, "this route takes only {}", allow), "reason", kWrongMethod);
}

// No key may come twice, since a restriction could be lost with its first value.
Task<Result<JsonDocument>> read_json(http::Exchange& exchange, const Schema& schema) {
  auto text = co_await exchange.read_body(kMostBodyBytes);
  if (!text && text.error().code != Code::kTooLarge) text.error().code = Code::kInvalid;
  if (!text) co_return Failure{text.error()};
  CO_TRY(JsonDocument document, JsonDocument::parse(text->empty() || *text == "null" ? "{}" : *text));
  if (const auto key = JsonDocument::find_repeated_key(*text)) {
    co_return invalid_field("body", fmt::format("has the key {} twice in one object", *key));
  }
  CO_TRY(check(schema, document.root()));
  co_return document;
}

Task<Result<>> answer(Call& call, const Route& route) {
  if (route.body) {
    CO_TRY(call.document, co_await read_json(call.exchange, *route.body));
  }
  co_return co_await route.handler(call);
}

}  // namespace

ControlPlane::ControlPlane(Services services) : services_{services}, routes_{make_routes()} {
  for (const Route& route : routes_) router_.add(route.method, route.path);
}

bool ControlPlane::serves(const http::Request& request) {
  return std::ranges::count(kRoots, request.segments.front()) > 0;
}

Task<Result<>> ControlPlane::handle(http::Exchange& exchange, Caller& caller) {
  exchange.common_headers().add("X-Content-Type-Options", "nosniff");
  const Result<> outcome = co_await serve(exchange, caller);
  if (outcome || exchange.replied()) co_return outcome;
  caller.note_error(outcome.error());
  co_return co_await exchange.reply(response_for(outcome.error()));
}

// Nothing of the body is read until the key has been checked.
Task<Result<>> ControlPlane::serve(http::Exchange& exchange, Caller& caller) {
  const http::Request& request = exchange.request();
  http::Match match = router_.match(request.method, request.segments);
  if (!match.route) co_return explain_miss(request.segments, match.allow);
  const Route& route = routes_[*match.route];

  caller.begin({.name = fmt::format("{} {}", route.method, route.path),
                .needs = route.role,
                .is_audited = Caller::is_worth_auditing(route.method, route.role)});
  Call call{.services = services_, .exchange = exchange, .caller = caller, .match = std::move(match)};
  if (const auto sandbox = call.sandbox_id()) caller.note_target(sandbox->text());
  if (!route.is_signed) {
    const auto key = request.headers.get("X-API-Key");
    if (!key) co_return fail(Code::kUnauthenticated, "send an API key as X-API-Key");
    CO_TRY(co_await caller.show_key(std::string{*key}));
    call.tenant = caller.key().tenant;
  }
  co_return co_await caller.while_key_lasts(answer(call, route));
}

}  // namespace airlock::api::e2b
