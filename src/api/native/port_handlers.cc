// Opening and closing ports, and the HTTP proxy of a port session.
#include "api/native/call.h"
#include "api/native/handlers.h"
#include "base/crypto.h"
#include "base/text.h"
#include "model/time_text.h"

namespace airlock::api::native {
namespace {

// A change is in force before its reply, so there is never a bridge to report on.
Json exposure_json(const Call& call, uint16_t port, const Exposure& exposure) {
  const bool is_open = exposure.visibility != Visibility::kClosed;
  return Json::object({{"port", port},
                       {"protocol", exposure.protocol},
                       {"visibility", name_of(is_open ? exposure.visibility : Visibility::kPrivate)},
                       {"desired_state", is_open ? "open" : "closed"},
                       {"apply_state", "applied"},
                       {"url", is_open ? call.services.forwarder.url_of(call.sandbox, port) : Json{}},
                       {"last_error", {}},
                       {"last_bridge_status", {}},
                       {"last_applied_bridge_generation", {}},
                       {"last_observed_at", {}},
                       {"created_at", format_time(exposure.created_at)},
                       {"updated_at", format_time(exposure.updated_at)}});
}

// The reply comes from the request and its operation, so a replay gives the same whatever has happened since.
Task<Result<>> change_port(Call& call, Visibility visibility) {
  const uint16_t port = parse_number<uint16_t>(call.match.parameter("port")).value_or(0);
  CO_TRY(validate(PortSpec{.port = port}));
  const PortChange change{.port = port,
                          .visibility = visibility,
                          .protocol = call.body()["protocol"].copy_of_string().value_or("tcp")};
  if (call.idempotency) {
    call.idempotency->fingerprint = sha256(fmt::format("{} {}", port, call.idempotency->fingerprint));
  }
  control::Sandboxes& sandboxes = call.services.control.sandboxes();
  CO_TRY(const Operation operation,
         co_await sandboxes.update(call.tenant, call.sandbox, {.port = change}, call.idempotency));

  Exposure exposure{.visibility = visibility,
                    .protocol = change.protocol,
                    .created_at = operation.created_at,
                    .updated_at = operation.created_at};
  if (const auto sandbox = sandboxes.find(call.tenant, call.sandbox)) {
    const auto& ports = (*sandbox)->record().ingress.ports;
    if (ports.contains(port)) exposure.created_at = std::min(exposure.created_at, ports.at(port).created_at);
  }
  const Json token = visibility == Visibility::kPrivate
                         ? call.services.sessions.access().traffic_token(call.sandbox, call.caller.key().id)
                         : Json{};
  co_return co_await call.reply(
      Json::object({{"exposure", exposure_json(call, port, exposure)}, {"traffic_token", token}}));
}

}  // namespace

Task<Result<>> list_ports(Call& call) {
  CO_TRY(const Sandbox sandbox, co_await call.services.control.sandboxes().get(call.tenant, call.sandbox));
  const Json exposures = Json::array_of(sandbox.ingress.ports, [&](const auto& entry) {
    return exposure_json(call, entry.first, entry.second);
  });
  co_return co_await call.reply(
      Json::object({{"exposures", exposures}, {"other_ports", name_of(sandbox.ingress.otherwise)}}));
}

Task<Result<>> open_port(Call& call) {
  return change_port(call, parse_visibility(call.body()["visibility"].text()).value_or(Visibility::kPrivate));
}

Task<Result<>> close_port(Call& call) { return change_port(call, Visibility::kClosed); }

Task<Result<>> forward_to_port(Call& call) {
  constexpr int kSegmentsOfPrefix = 4;
  const std::string& whole = call.exchange.request().target;
  size_t end = 0;
  for (int segment = 0; segment < kSegmentsOfPrefix; ++segment) end = whole.find_first_of("/?", end + 1);
  std::string target = whole.substr(std::min(end, whole.size()));
  if (!target.starts_with('/')) target.insert(0, "/");

  CO_TRY(session::Pass pass, co_await call.services.sessions.pass_for(*call.session, PortProtocol::kHttp));
  co_return co_await call.services.forwarder.forward(
      call.exchange, call.caller,
      {.pass = std::move(pass), .target = std::move(target), .prefix = whole.substr(0, end)});
}

}  // namespace airlock::api::native
