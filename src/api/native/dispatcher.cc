#include "api/native/dispatcher.h"

#include <algorithm>

#include "api/fingerprint.h"
#include "api/ingress/screen.h"
#include "api/native/openapi.h"
#include "api/native/unsupported.h"

namespace airlock::api::native {
namespace {

using Segments = std::span<const std::string>;

Plane plane_of(Segments path) {
  return path.size() >= 2 && path[0] == "v1" && path[1] == "sessions" ? Plane::kData : Plane::kManagement;
}

// The management routes are also under /api.
Segments without_mount(Segments path) {
  const bool mounted = path.size() >= 2 && path[0] == "api" && path[1] == "v1";
  return mounted && plane_of(path.subspan(1)) == Plane::kManagement ? path.subspan(1) : path;
}

std::optional<std::string> bearer_token(const http::Headers& headers) {
  constexpr std::string_view kScheme = "Bearer ";
  const std::string_view value = headers.get("Authorization").value_or("");
  if (!value.starts_with(kScheme)) return std::nullopt;
  return std::string{value.substr(kScheme.size())};
}

// URLs end up in logs and in browsers' histories.
Result<> refuse_credential_in_query(const http::Request& request) {
  for (const std::string_view name : {"token", "access_token", "data_plane_token"}) {
    if (request.parameter(name))
      return invalid_field(name, "must not be in the URL; use Authorization: Bearer");
  }
  return {};
}

Task<Result<>> check_api_key(Caller& caller, const http::Headers& headers) {
  auto key = bearer_token(headers);
  if (!key) co_return fail(Code::kUnauthenticated, "send an API key as Authorization: Bearer");
  co_return co_await caller.show_key(*std::move(key));
}

// To all but an operator, another tenant does not exist.
Result<> choose_tenant(Call& call) {
  const ApiKey& key = call.caller.key();
  const std::string_view named = call.match.parameter("tenant");
  call.tenant = named.empty() ? key.tenant : TenantId{std::string{named}};
  if (call.tenant == key.tenant) return {};
  if (key.rank() != Role::kOperator || !call.services.control.tenants().exists(call.tenant)) {
    return no_such_tenant(call.tenant);
  }
  call.caller.note_other_tenant(call.tenant);
  return {};
}

Task<Result<>> check_attach_token(Call& call) {
  CO_TRY(call.session_id());
  std::string token =
      bearer_token(call.headers()).value_or(std::string{token_among_protocols(call.headers())});
  if (!token.empty()) co_return co_await call.show_attach_token(std::move(token));
  const bool may_put_off = call.route.credential == Credential::kAttachTokenOrFirstFrame &&
                           call.headers().lists("Upgrade", "websocket");
  if (may_put_off) co_return Result<>{};
  co_return fail(Code::kUnauthenticated, "send the session's attach token as Authorization: Bearer");
}

Task<Result<>> authenticate(Call& call) {
  if (call.route.credential == Credential::kNone) co_return Result<>{};
  const http::Request& request = call.exchange.request();
  // A guest's service may have a `token` of its own.
  if (!call.route.forwards || ingress::holds_credential(request.target)) {
    CO_TRY(refuse_credential_in_query(request));
  }
  if (call.route.credential != Credential::kApiKey) co_return co_await check_attach_token(call);
  CO_TRY(co_await check_api_key(call.caller, call.headers()));
  co_return choose_tenant(call);
}

Result<> read_sandbox_id(Call& call) {
  const std::string_view text = call.match.parameter("sandbox_id");
  if (text.empty()) return {};
  TRY(call.sandbox, read_id<SandboxId>("sandbox_id", text));
  call.caller.note_target(call.sandbox.text());
  return {};
}

const Parameter* find_parameter(const Route& route, std::string_view name) {
  const auto found = std::ranges::find(route.parameters, name, &Parameter::name);
  return found == route.parameters.end() ? nullptr : &*found;
}

// A misspelt filter must not pass for no filter, so a query parameter that is not known is refused.
Result<> check_query(const Route& route, const http::Request& request) {
  if (route.credential == Credential::kNone || route.forwards) return {};
  for (const auto& [name, value] : request.query) {
    const Parameter* parameter = find_parameter(route, name);
    if (parameter == nullptr || parameter->in != Parameter::In::kQuery) {
      return invalid_field(name, "is not a query parameter of this route");
    }
    TRY(check_parameter(parameter->schema, name, value));
    if (parameter->schema.type != Schema::Type::kArray &&
        std::ranges::count(request.query, name, &http::Field::name) > 1) {
      return invalid_field(name, "must be given only once");
    }
  }
  return {};
}

Result<> check_parameters(const Route& route, const http::Request& request) {
  TRY(check_query(route, request));
  for (const Parameter& parameter : route.parameters) {
    if (parameter.in == Parameter::In::kQuery) {
      if (parameter.required && !request.parameter(parameter.name))
        return invalid_field(parameter.name, "is required");
    } else if (const auto value = request.headers.get(parameter.name)) {
      TRY(check_parameter(parameter.schema, parameter.name, *value));
    }
  }
  return {};
}

Result<> check_media_type(const Route& route, bool takes_json, const http::Headers& headers) {
  const auto refuse = [](std::string_view header, std::string_view problem) {
    return with_detail(invalid_field(header, problem), "reason", kWrongMediaType);
  };
  if (takes_json && !is_media_type(headers.get("Content-Type").value_or(""), "application/json")) {
    return refuse("Content-Type", "must be application/json");
  }
  if ((takes_json || route.raw_body) && headers.get("Content-Encoding").value_or("identity") != "identity") {
    return refuse("Content-Encoding", "is not supported");
  }
  return {};
}

Failure body_too_large(size_t limit) {
  return fail(Code::kTooLarge, "the body must be at most {} bytes", limit);
}

// Appends to `text` until the body ends or `text` is longer than `enough`.
Task<Result<>> read_past(http::Exchange& exchange, std::string& text, size_t enough) {
  while (text.size() <= enough) {
    CO_TRY(const std::string_view piece, co_await exchange.read_piece());
    if (piece.empty()) break;
    text += piece;
  }
  co_return Result<>{};
}

// A body takes its share of the budget once it proves large, so that a small chunked one needs none.
Task<Result<std::string>> read_text(Call& call, size_t limit) {
  const uint64_t most = call.exchange.body_length().value_or(limit);
  if (most > limit) co_return body_too_large(limit);
  std::string text;
  Result<> read = co_await read_past(call.exchange, text, kSmallJsonBytes);
  if (read && text.size() > kSmallJsonBytes) {
    CO_TRY(call.body_share, co_await call.wait_for_share(call.services.large_bodies, most));
    text.reserve(most);
    read = co_await with_deadline(call.services.clock, kShareTime, "receive a large body",
                                  read_past(call.exchange, text, limit));
  }
  if (!read) co_return broken_body(read.error());
  if (text.size() > limit) co_return body_too_large(limit);
  co_return text;
}

Task<Result<>> read_json(Call& call, const JsonBody& expected) {
  CO_TRY(const std::string text, co_await read_text(call, expected.most_bytes));
  call.body_bytes = text.size();
  co_return co_await call.services.compute(text.size(), [&]() -> Result<> {
    TRY(call.document, JsonDocument::parse(text));
    if (const auto key = expected.has_policy ? JsonDocument::find_repeated_key(text) : std::nullopt)
      return invalid_field("body", fmt::format("has the key {} twice in one object", *key));
    if (expected.screen != nullptr) TRY(expected.screen(call.body()));
    return check(expected.schema, call.body());
  });
}

Task<Result<>> read_idempotency(Call& call, std::string_view key) {
  Idempotency idempotency{.scope = fmt::format("{} {}", call.route.method, call.route.path),
                          .key = std::string{key}};
  const std::string& master_key = call.services.control.sandboxes().fleet().grants.master_key();
  idempotency.fingerprint = co_await call.services.compute(
      call.body_bytes, [&] { return fingerprint_of(call.body(), master_key); });
  CO_TRY(validate(idempotency));
  call.idempotency = std::move(idempotency);
  co_return Result<>{};
}

Task<Result<>> answer(Call& call) {
  const Route& route = call.route;
  const http::Exchange& exchange = call.exchange;
  CO_TRY(read_sandbox_id(call));
  CO_TRY(check_parameters(route, exchange.request()));
  const bool takes_json = route.body && (route.body->required || exchange.body_length() != 0);
  CO_TRY(check_media_type(route, takes_json, call.headers()));
  if (takes_json) CO_TRY(co_await read_json(call, *route.body));
  if (const auto key = call.headers().get(kIdempotencyKey); key && find_parameter(route, kIdempotencyKey)) {
    CO_TRY(co_await read_idempotency(call, *key));
  }
  co_return co_await route.handler(call);
}

}  // namespace

Dispatcher::Dispatcher(control::Control& control, session::Sessions& sessions, ingress::Forwarder& forwarder,
                       Clock& clock, Workers& workers)
    : routes_{make_routes()},
      services_{.control = control,
                .sessions = sessions,
                .forwarder = forwarder,
                .clock = clock,
                .workers = workers,
                .openapi = openapi_document(routes_, Coverage::kAll),
                .frozen_openapi = openapi_document(routes_, Coverage::kFrozenOnly)} {
  for (const Route& route : routes_) router_.add(route.method, route.path);
  for (const UnsupportedRoute& route : unsupported_routes()) unsupported_.add("GET", route.path);
}

void Dispatcher::end_streams() {
  services_.stopping = true;
  services_.stop_announced.notify_all();
}

Task<Result<>> Dispatcher::handle(http::Exchange& exchange, Caller& caller) {
  const http::Request& request = exchange.request();
  exchange.common_headers().add("X-Content-Type-Options", "nosniff");

  const Segments segments = without_mount(request.segments);
  const Plane plane = plane_of(segments);
  http::Match match = router_.match(request.method, segments);
  // An attach starts a process, which a HEAD must not.
  const bool is_attach =
      plane == Plane::kData && (match.route ? !routes_[*match.route].forwards : !match.allow.empty());
  if (is_attach && request.method != "GET") match = {.allow = "GET"};

  const Result<> outcome = co_await (match.route ? serve(exchange, caller, routes_[*match.route], match)
                                                 : explain_miss(request, caller, segments, match.allow));
  if (outcome || exchange.replied()) co_return outcome;
  caller.note_error(outcome.error());
  http::Response response = error_response(plane, outcome.error(), caller.request_id());
  if (response.status == 405) response.headers.add("Allow", match.allow);
  co_return co_await exchange.reply(std::move(response));
}

Task<Result<>> Dispatcher::serve(http::Exchange& exchange, Caller& caller, const Route& route,
                                 http::Match match) {
  caller.begin({.name = std::string{route.operation_id},
                .needs = route.role,
                .is_audited = !route.forwards && Caller::is_worth_auditing(route.method, route.role),
                .is_for_guest = route.forwards});
  Call call{.services = services_,
            .exchange = exchange,
            .caller = caller,
            .route = route,
            .match = std::move(match)};
  CO_TRY(co_await authenticate(call));
  co_return co_await (route.credential == Credential::kNone ? answer(call)
                                                            : caller.while_key_lasts(answer(call)));
}

Task<Result<>> Dispatcher::explain_miss(const http::Request& request, Caller& caller, Segments segments,
                                        std::string allow) {
  const http::Match match =
      unsupported_.match("GET", segments.first(std::min(segments.size(), kUnsupportedPathSegments)));
  const UnsupportedRoute* known = match.route ? &unsupported_routes()[*match.route] : nullptr;
  if (known != nullptr && (known->method.empty() || known->method == request.method)) {
    const bool takes_api_key = segments[0] == "v1" && plane_of(segments) == Plane::kManagement;
    caller.begin({.needs = Role::kReadOnly});
    if (takes_api_key) CO_TRY(co_await check_api_key(caller, request.headers));
    co_return not_supported(known->what);
  }
  if (allow.empty()) co_return fail(Code::kNotFound, "there is no such route; /openapi.json lists them");
  co_return with_detail(fail(Code::kInvalid, "this route takes only {}", allow), "reason", kWrongMethod);
}

}  // namespace airlock::api::native
