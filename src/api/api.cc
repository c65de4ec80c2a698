#include "api/api.h"

#include "api/e2b/control_plane.h"
#include "api/e2b/envd/envd.h"
#include "api/e2b/wire.h"
#include "api/ingress/forwarder.h"
#include "api/native/dispatcher.h"
#include "api/native/errors.h"

namespace airlock::api {

struct Api::Parts {
  Parts(const Executor& executor, control::Control& control, session::Sessions& sessions, Clock& clock,
        Workers& workers, Options given)
      : options{std::move(given)},
        journal{sessions.access(), clock},
        forwarder{sessions, clock, options},
        native{control, sessions, forwarder, clock, workers},
        control_plane{{control, sessions, journal, clock, options}},
        envd{executor, sessions, journal, clock, workers} {}

  Task<Result<>> serve_port(http::Exchange& exchange, ingress::Address address) {
    if (address.port == kEnvdPort) co_return co_await envd.handle(exchange, address.sandbox);
    co_return co_await forwarder.handle(exchange, std::move(address));
  }

  Options options;
  e2b::Journal journal;
  ingress::Forwarder forwarder;
  native::Dispatcher native;
  e2b::ControlPlane control_plane;
  e2b::Envd envd;
};

Api::Api(const Executor& executor, control::Control& control, session::Sessions& sessions, Clock& clock,
         Workers& workers, Options options)
    : parts_{std::make_unique<Parts>(executor, control, sessions, clock, workers, std::move(options))} {}

Api::~Api() = default;

// A request that names a sandbox's port never reaches a control plane, whatever its path.
Task<Result<>> Api::handle(http::Exchange& exchange) {
  const http::Request& request = exchange.request();
  const auto address = ingress::find_address(request.headers, parts_->options.domain);
  if (!address) return exchange.reply(e2b::error_response(400, address.error().message));
  if (*address) return parts_->serve_port(exchange, **address);
  if (request.segments.empty()) return exchange.reply(e2b::error_response(400, "the URL is malformed"));
  if (e2b::Envd::serves(request)) return parts_->envd.handle(exchange, {});
  if (e2b::ControlPlane::serves(request)) return parts_->control_plane.handle(exchange);
  return parts_->native.handle(exchange);
}

void Api::end_streams() {
  parts_->native.end_streams();
  parts_->envd.end_streams();
}

Task<> Api::shut_down() { return parts_->envd.shut_down(); }

bool Api::passes_on(const http::Headers& headers) {
  const auto address = ingress::find_address(headers, /*domain=*/"").value_or(std::nullopt);
  return address && address->port != kEnvdPort;
}

http::Response Api::refuse(int status, const Error& error) { return native::refusal(status, error); }

}  // namespace airlock::api
