#include "api/api.h"

#include "api/caller.h"
#include "api/console/console.h"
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

  // A request that names a sandbox's port never reaches a control plane, whatever its path.
  Task<Result<>> route(http::Exchange& exchange, Caller& caller) {
    const http::Request& request = exchange.request();
    const auto address = ingress::find_address(request.headers, options.domain);
    if (address && *address && (*address)->port != kEnvdPort)
      return forwarder.handle(exchange, caller, **address);
    exchange.common_headers().add("x-request-id", caller.request_id());
    if (!address) return exchange.reply(e2b::error_response(400, address.error().message));
    if (*address) return envd.handle(exchange, caller, (*address)->sandbox);
    if (request.segments.empty()) return exchange.reply(e2b::error_response(400, "the URL is malformed"));
    if (console::serves(request)) return exchange.reply(console::respond(request));
    if (e2b::Envd::serves(request)) return envd.handle(exchange, caller, {});
    if (e2b::ControlPlane::serves(request)) return control_plane.handle(exchange, caller);
    return native.handle(exchange, caller);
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
    : control_{control},
      clock_{clock},
      parts_{std::make_unique<Parts>(executor, control, sessions, clock, workers, std::move(options))} {}

Api::~Api() = default;

Task<Result<>> Api::handle(http::Exchange& exchange) {
  Caller caller{control_, clock_, parts_->options, exchange};
  co_return co_await parts_->route(exchange, caller);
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
