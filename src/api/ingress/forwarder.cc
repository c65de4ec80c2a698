#include "api/ingress/forwarder.h"

#include <fmt/format.h>

#include <algorithm>

#include "api/e2b/wire.h"
#include "api/ingress/screen.h"
#include "http/proxy.h"

namespace airlock::api::ingress {
namespace {

constexpr Duration kHandshakeLimit = 30s;

std::string local_host(uint16_t port) { return fmt::format("localhost:{}", port); }

// Such a request gets past check_may_run_code only with the sandbox's token.
bool runs_code(const http::Request& request, const Way& way) {
  return way.pass.port == kInterpreterPort && may_execute(way.target, request.headers);
}

std::string host_for_service(const http::Request& request, const Way& way) {
  constexpr std::string_view kMark = "${PORT}";
  std::string host = way.pass.sandbox->record().ingress.masked_host;
  for (size_t at = host.find(kMark); at != std::string::npos; at = host.find(kMark, at)) {
    host.replace(at, kMark.size(), std::to_string(way.pass.port));
  }
  if (host.empty() && way.prefix.empty()) host = request.headers.get("Host").value_or("");
  return host.empty() ? local_host(way.pass.port) : host;
}

// A service that is reached under a prefix knows nothing of it.
void keep_under_prefix(const Way& way, http::Headers& headers) {
  std::string_view location = headers.get("Location").value_or("");
  const std::string origin = "http://" + local_host(way.pass.port);
  if (location.starts_with(origin + "/")) location.remove_prefix(origin.size());
  if (!location.starts_with('/') || location.starts_with("//")) return;
  headers.set("Location", way.prefix + std::string{location});
}

void edit_reply(const http::Request& request, const Way& way, http::Headers& headers) {
  screen_reply(headers, way.site);
  if (!way.prefix.empty()) keep_under_prefix(way, headers);
  // A browser that offered subprotocols needs one back, though the service saw none.
  const auto offered = request.headers.list(kSubprotocolHeader);
  const auto token = std::ranges::find_if(offered, holds_credential);
  if (token != offered.end() && !headers.get(kSubprotocolHeader)) {
    headers.add(std::string{kSubprotocolHeader}, std::string{*token});
  }
}

http::Response response_to(const Error& error, const Address& address, const control::Supervisor& sandbox) {
  if (error.code == Code::kInvalid) return e2b::error_response(400, error.message);
  if (error.code == Code::kUnauthenticated) return e2b::error_response(401, error.message);
  if (error.code == Code::kForbidden || e2b::phase_of(sandbox) != e2b::Phase::kRunning) {
    return e2b::sandbox_not_found(address.sandbox);
  }
  if (is_port_not_open(error)) return e2b::port_not_open(address.sandbox, address.port, error.message);
  if (error.code == Code::kExhausted) return e2b::error_response(429, error.message);
  const int status = error.code == Code::kTimeout ? 504 : 502;
  Json body = e2b::error_json(status, public_message(error));
  return json_response(status, body.add("sandboxId", address.sandbox).add("port", address.port));
}

}  // namespace

Task<Result<>> Forwarder::handle(http::Exchange& exchange, Caller& caller, Address address) {
  caller.begin({.name = "ingress", .is_for_guest = true});
  const http::Request& request = exchange.request();
  const auto id = e2b::parse_sandbox_id(address.sandbox);
  const auto sandbox = id ? sessions_.access().find(*id) : nullptr;
  const Visibility visibility =
      sandbox ? sandbox->record().ingress.visibility_of(address.port) : Visibility::kClosed;
  if (visibility == Visibility::kClosed) {
    co_return co_await exchange.reply(e2b::sandbox_not_found(address.sandbox));
  }
  const auto token = request.headers.get(kTrafficTokenHeader);
  const auto holder = token ? sessions_.access().holder_of_traffic_token(*id, *token) : std::nullopt;
  const bool has_token = holder && co_await caller.show_token_of(*holder);
  caller.note_target(id->text());
  if (visibility == Visibility::kPrivate && !has_token) {
    co_return co_await exchange.reply(e2b::error_response(
        403,
        fmt::format("this port is private: send the sandbox's traffic token as {}", kTrafficTokenHeader)));
  }

  const session::Pass pass{.sandbox = sandbox,
                           .port = address.port,
                           .needs = has_token ? Visibility::kPrivate : Visibility::kPublic};
  const Result<> outcome =
      co_await forward(exchange, caller, {.pass = pass, .site = address.site, .target = request.target});
  if (outcome || exchange.replied()) co_return outcome;
  co_return co_await exchange.reply(response_to(outcome.error(), address, *sandbox));
}

Task<Result<>> Forwarder::forward(http::Exchange& exchange, Caller& caller, Way way) {
  if (holds_credential(way.target)) {
    co_return fail(Code::kInvalid, "the URL holds an API key or a token, which the sandbox must not see");
  }
  if (runs_code(exchange.request(), way))
    CO_TRY(co_await check_may_run_code(exchange.request(), caller, way));
  co_return co_await (caller.has_key() ? caller.while_key_lasts(visit(exchange, way)) : visit(exchange, way));
}

Task<Result<>> Forwarder::check_may_run_code(const http::Request& request, Caller& caller,
                                             const Way& way) const {
  const auto holder = sessions_.access().holder_of_sandbox_token(
      way.pass.sandbox->ref().id, request.headers.get(kSandboxTokenHeader).value_or(""));
  if (!holder) {
    co_return fail(Code::kUnauthenticated, "to run code, send the sandbox's token as {}",
                   kSandboxTokenHeader);
  }
  caller.begin({.name = "runCode", .is_audited = true, .is_for_guest = true});
  co_return co_await caller.show_token_of(*holder);
}

Task<Result<>> Forwarder::visit(http::Exchange& exchange, const Way& way) {
  CO_TRY(session::Visit visit, co_await sessions_.ports().visit(way.pass));
  const Result<> outcome = co_await first_of(converse(exchange, way, visit.take_stream()), visit.until_cut());
  if (outcome) co_return outcome;
  co_return with_detail(Failure{outcome.error()}, "reason", kNoProperReply);
}

Task<Result<std::unique_ptr<Duplex>>> Forwarder::begin_tls(std::unique_ptr<Duplex> service,
                                                           std::string host) {
  if (!tls_) {
    CO_TRY(tls_, http::TlsClient::unchecked());
  }
  auto secured = co_await with_deadline(clock_, kHandshakeLimit, "shake hands",
                                        tls_->connect(std::move(service), host.substr(0, host.find(':'))));
  if (!secured) co_return fail(Code::kUnavailable, "speak TLS to the service: {}", secured.error().message);
  co_return *std::move(secured);
}

Task<Result<>> Forwarder::converse(http::Exchange& exchange, const Way& way,
                                   std::unique_ptr<Duplex> service) {
  if (way.pass.sandbox->record().ingress.tls_ports.contains(way.pass.port)) {
    CO_TRY(service, co_await begin_tls(std::move(service), host_for_service(exchange.request(), way)));
  }
  const http::Forwarding forwarding{
      .target = way.target,
      .edit_request = [&](http::Headers& headers) { edit_request(exchange, way, headers); },
      .edit_reply = [&](http::Headers& headers) { edit_reply(exchange.request(), way, headers); }};
  co_return co_await http::forward(exchange, clock_, std::move(service), forwarding);
}

void Forwarder::edit_request(const http::Exchange& exchange, const Way& way, http::Headers& headers) const {
  const http::Request& request = exchange.request();
  std::vector<std::string_view> earlier = request.headers.list("X-Forwarded-For");
  const std::string client = exchange.client_address();
  earlier.emplace_back(client);
  const http::Headers ours{{"X-Forwarded-For", fmt::to_string(fmt::join(earlier, ", "))},
                           {"X-Forwarded-Host", std::string{request.headers.get("Host").value_or("")}},
                           {"X-Forwarded-Proto", std::string{scheme()}},
                           {"X-Forwarded-Prefix", way.prefix},
                           {"Forwarded", ""},
                           {"Host", host_for_service(request, way)}};
  for (const auto& [name, value] : ours) {
    headers.remove(name);
    if (!value.empty()) headers.add(name, value);
  }
  screen_request(headers);
  if (runs_code(request, way)) add_variables(headers, way.pass.sandbox->env());
}

std::string_view Forwarder::scheme() const {
  return options_.public_url.starts_with("https:") ? "https" : "http";
}

std::string Forwarder::url_of(SandboxId sandbox, uint16_t port) const {
  return fmt::format("{}://{}-{}.{}", scheme(), port, e2b::spell(sandbox), options_.domain);
}

}  // namespace airlock::api::ingress
