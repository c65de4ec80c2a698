#include "api/api.h"

#include "api/e2b/control_plane.h"
#include "api/e2b/envd/envd.h"
#include "api/e2b/wire.h"
#include "api/native/dispatcher.h"
#include "api/native/errors.h"

namespace airlock::api {

struct Api::Parts {
  Parts(const Executor& executor, control::Control& control, session::Sessions& sessions, Clock& clock,
        Workers& workers, Options given)
      : options{std::move(given)},
        journal{sessions.access(), clock},
        native{control, sessions, clock, workers},
        control_plane{{control, sessions, journal, clock, options}},
        envd{executor, sessions, journal, clock, workers} {}

  Options options;
  e2b::Journal journal;
  native::Dispatcher native;
  e2b::ControlPlane control_plane;
  e2b::Envd envd;
};

Api::Api(const Executor& executor, control::Control& control, session::Sessions& sessions, Clock& clock,
         Workers& workers, Options options)
    : parts_{std::make_unique<Parts>(executor, control, sessions, clock, workers, std::move(options))} {}

Api::~Api() = default;

Task<Result<>> Api::handle(http::Exchange& exchange) {
  const http::Request& request = exchange.request();
  if (request.headers.get("E2b-Sandbox-Port") == std::to_string(e2b::kEnvdPort)) {
    return parts_->envd.handle(exchange, request.headers.get("E2b-Sandbox-Id"));
  }
  if (request.path == "/files" && request.parameter("signature")) return parts_->envd.handle(exchange, {});
  if (e2b::ControlPlane::serves(request)) return parts_->control_plane.handle(exchange);
  return parts_->native.handle(exchange);
}

void Api::end_streams() {
  parts_->native.end_streams();
  parts_->envd.end_streams();
}

Task<> Api::shut_down() { return parts_->envd.shut_down(); }

http::Response Api::refuse(int status, const Error& error) { return native::refusal(status, error); }

}  // namespace airlock::api
