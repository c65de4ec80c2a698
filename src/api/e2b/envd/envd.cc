// A request's way: find the sandbox, check the credential, find the route, read the message, wake the
// sandbox, and only then call the handler.
#include "api/e2b/envd/envd.h"

#include <algorithm>

#include "api/e2b/envd/handlers.h"
#include "api/e2b/envd/multipart.h"
#include "api/e2b/envd/routes.h"
#include "api/e2b/envd/signature.h"
#include "api/e2b/wire.h"

namespace airlock::api::e2b {
namespace envd {
namespace {

using SandboxPtr = std::shared_ptr<control::Supervisor>;
using Holding = session::Access::Holding;

constexpr std::string_view kTokenHeader = "X-Access-Token";
constexpr std::string_view kNotRunning = "sandbox_not_running";

// Any origin may call, since no credential is one that a browser adds by itself. A guest's bytes may be
// served from the API's origin, where a browser must neither guess their type nor run them.
void add_common_headers(http::Headers& headers) {
  headers.set("Access-Control-Allow-Origin", "*");
  headers.set("Access-Control-Expose-Headers", "*");
  headers.set("Cache-Control", "no-store");
  headers.set("Content-Security-Policy", "sandbox");
  headers.set("X-Content-Type-Options", "nosniff");
}

http::Response preflight_response() {
  return {.status = 204,
          .headers = {{"Access-Control-Allow-Methods", "GET, HEAD, POST"},
                      {"Access-Control-Allow-Headers", "*, Authorization"},
                      {"Access-Control-Max-Age", "7200"}}};
}

std::optional<KeyId> holder_of_token(const Services& services, const http::Request& request,
                                     const control::Supervisor& sandbox) {
  return services.access.holder_of_sandbox_token(sandbox.ref().id,
                                                 request.headers.get(kTokenHeader).value_or(""));
}

// Nothing if the signature fits none.
Result<std::optional<Holding>> search_by(Services& services, const Signature& signature) {
  const Time now = services.clock.now();
  TRY(services.searches.check(now));
  int64_t tries = 0;
  auto found = services.access.find_by_token(std::nullopt, signature.counting(tries));
  if (!found) services.searches.charge(now, tries);
  return found;
}

// The sandbox that the request may use. `named` is null if it names none. A token, if there is one, decides.
Result<Holding> authenticate(Services& services, const http::Request& request, const SandboxPtr& named) {
  if (const auto key = named ? holder_of_token(services, request, *named) : std::nullopt)
    return Holding{named, *key};
  if (request.headers.get(kTokenHeader) || !is_signed(request)) {
    return fail(Code::kUnauthenticated, "send the sandbox's access token as {}", kTokenHeader);
  }
  TRY(const Signature signature, Signature::parse(request));
  const auto fits = std::bind_front(&Signature::is_made_with, &signature);
  TRY(const auto found,
      named ? services.access.find_by_token(named->ref().id, fits) : search_by(services, signature));
  if (!found) return invalid_signature();
  if (signature.is_expired(services.clock.now())) {
    return fail(Code::kUnauthenticated, "signature is already expired");
  }
  return *found;
}

// To a stranger, a sandbox that is paused looks like one that never was.
Task<Result<>> answer_health(Services& services, http::Exchange& exchange, Caller& caller,
                             SandboxPtr sandbox) {
  bool running = phase_of(*sandbox) == Phase::kRunning;
  caller.begin({.name = "GET /health", .is_audited = true});
  if (const auto key = running ? std::nullopt : holder_of_token(services, exchange.request(), *sandbox)) {
    caller.note_target(sandbox->ref().id.text());
    if (const Result<> shown = co_await caller.show_token_of(*key); !shown) {
      co_return co_await exchange.reply(plain_error(shown.error()));
    }
    running = (co_await services.agents.connect(sandbox->tenant(), sandbox->ref().id)).has_value();
  }
  co_return co_await exchange.reply(running ? http::Response{.status = 204}
                                            : sandbox_not_found(spell(sandbox->ref().id)));
}

Failure not_running() {
  return with_detail(fail(Code::kUnavailable, "the sandbox has stopped running"), "reason", kNotRunning);
}

// A pause breaks what is under way, even one that leaves the VM's connections as they are.
Task<Result<>> fail_at_interruption(Call& call, const Route& route) {
  Services& services = call.services;
  const auto leaving = [&] { return !call.sandbox->is_usable(); };
  if (route.is_stream()) {
    co_await race(call.sandbox->wait_until(leaving), services.wait_for_stop());
  } else {
    co_await call.sandbox->wait_until(leaving);
  }
  co_return leaving() ? not_running() : fail(Code::kUnavailable, "the server is stopping");
}

Task<Result<>> answer(Call& call, const Route& route, agent::Client client) {
  co_await call.services.watchers.catch_up(call.sandbox_id());
  co_return co_await route.handler(call, std::move(client));
}

Task<Result<>> run_handler(Call& call, const Route& route) {
  auto client = co_await call.connect(route.use);
  if (!client) {
    const Code code = client.error().code;
    co_return code == Code::kNotFound || code == Code::kConflict ? not_running() : Failure{client.error()};
  }
  const SandboxRef life = call.sandbox->ref();
  const Result<> outcome =
      co_await first_of(answer(call, route, *std::move(client)), fail_at_interruption(call, route));
  if (outcome || call.services.stopping) co_return outcome;
  const bool left = co_await is_caused_by_leaving(outcome.error(), *call.sandbox, life, call.services.clock);
  co_return left ? not_running() : outcome;
}

Task<Result<>> serve(Call& call, const Route& route) {
  const http::Request& request = call.exchange.request();
  if (route.kind == Route::Kind::kPlain) {
    call.options.user = request.parameter("username").value_or("");
    co_return co_await run_handler(call, route);
  }
  CO_TRY(call.options, CallOptions::parse(request.headers));
  if (route.kind == Route::Kind::kUnary || route.kind == Route::Kind::kReplyStream) {
    CO_TRY(co_await with_deadline(call.services.clock, kMessageTime, "receive the message",
                                  route.is_stream() ? call.read_only_frame() : call.read_unary()));
  }
  if (route.is_stream()) call.exchange.allow_long_pauses();
  if (!call.options.timeout || route.keeps_own_deadline) co_return co_await run_handler(call, route);
  co_return co_await with_deadline(call.services.clock, *call.options.timeout, "finish the call",
                                   run_handler(call, route));
}

// As the client is to hear it.
Error explain(const Call& call, Error error) {
  if (detail_of(error, "reason") == "unknown_user") {
    const std::string& user = call.options.user;
    return fail(Code::kUnauthenticated, "invalid username: '{}'", user.empty() ? "user" : user).error();
  }
  error.message = public_message(error);
  return error;
}

// A stream whose sandbox has gone breaks off without its last frame, which is what clients look for.
Task<Result<>> conclude(Call& call, const Route& route, Result<> outcome) {
  http::Exchange& exchange = call.exchange;
  if (!outcome && detail_of(outcome.error(), "reason") == kNotRunning) {
    if (exchange.replied()) co_return outcome;
    co_return co_await exchange.reply(sandbox_not_found(spell(call.sandbox_id())));
  }
  if (!outcome) outcome = Failure{explain(call, std::move(outcome).error())};
  if (route.is_stream()) co_return co_await call.end_stream(std::move(outcome));
  if (outcome || exchange.replied()) co_return outcome;
  const Error& error = outcome.error();
  co_return co_await exchange.reply(route.kind == Route::Kind::kUnary ? unary_error(error)
                                                                      : plain_error(error));
}

Task<Result<>> dispatch(Services& services, http::Exchange& exchange, Caller& caller, Holding holding) {
  const http::Request& request = exchange.request();
  const Route* const route = find_route(request.method, request.path);
  if (route == nullptr) co_return co_await exchange.reply(explain_miss(request.path));
  if (route->kind != Route::Kind::kPlain) {
    const std::string_view type = route->is_stream() ? kStreamType : kUnaryType;
    const auto given = HeaderValue::parse(request.headers.get("Content-Type").value_or(""));
    if (!given || given->kind != type) {
      co_return co_await exchange.reply(error_response(415, fmt::format("Content-Type must be {}", type)));
    }
  }
  Call call{services, exchange, caller, std::move(holding.sandbox)};
  caller.begin({.name = fmt::format("{} {}", route->method, route->path), .is_audited = route->is_audited()});
  caller.note_target(call.sandbox_id().text());
  const Result<> shown = co_await caller.show_token_of(holding.key);
  const Result<session::Claim> place =
      shown ? services.ports.count(call.sandbox_id()) : Failure{shown.error()};
  Result<> outcome = place ? co_await caller.while_key_lasts(serve(call, *route)) : Failure{place.error()};
  if (!outcome) caller.note_error(outcome.error());
  call.message = {};
  co_return co_await conclude(call, *route, std::move(outcome));
}

}  // namespace
}  // namespace envd

Envd::Envd(const Executor& executor, session::Sessions& sessions, Journal& journal, Clock& clock,
           Workers& workers)
    : services_{new envd::Services{.access = sessions.access(),
                                   .agents = sessions.agents(),
                                   .ports = sessions.ports(),
                                   .journal = journal,
                                   .clock = clock,
                                   .workers = workers,
                                   .watchers{executor, clock}}} {}

Envd::~Envd() = default;

bool Envd::serves(const http::Request& request) {
  if (request.method != "OPTIONS") return envd::is_signed(request);
  return request.path == "/health" ||
         std::ranges::count(envd::routes(), request.path, &envd::Route::path) > 0;
}

Task<Result<>> Envd::handle(http::Exchange& exchange, Caller& caller,
                            std::optional<std::string_view> sandbox) {
  const http::Request& request = exchange.request();
  envd::add_common_headers(exchange.common_headers());
  if (request.method == "OPTIONS") return exchange.reply(envd::preflight_response());

  const auto id = parse_sandbox_id(sandbox.value_or(""));
  auto named = id ? services_->access.find(*id) : nullptr;
  if (sandbox && (!named || phase_of(*named) == Phase::kGone))
    return exchange.reply(sandbox_not_found(*sandbox));
  if (named && request.path == "/health")
    return envd::answer_health(*services_, exchange, caller, std::move(named));

  auto allowed = envd::authenticate(*services_, request, named);
  if (!allowed) return exchange.reply(envd::plain_error(allowed.error()));
  return envd::dispatch(*services_, exchange, caller, *std::move(allowed));
}

void Envd::end_streams() {
  services_->stopping = true;
  services_->stop_announced.notify_all();
}

Task<> Envd::shut_down() { return services_->watchers.shut_down(); }

}  // namespace airlock::api::e2b
