// Everything that the server answers over HTTP. This component only translates: the rules are in model, and
// the work is done by control and session.
#pragma once

#include <memory>

#include "base/clock.h"
#include "base/loop.h"
#include "http/exchange.h"
#include "session/sessions.h"

namespace airlock::api {

namespace native {
class Dispatcher;
}

// The two halves of an http::Service. It has no background work: stopping the HTTP server stops it.
class Api {
 public:
  Api(control::Control& control, session::Sessions& sessions, Clock& clock, Workers& workers);
  ~Api();

  Task<Result<>> handle(http::Exchange& exchange);
  static http::Response refuse(int status, const Error& error);

  // Makes every stream, from now on, tell its client that the server is stopping, and end.
  void end_streams();

 private:
  std::unique_ptr<native::Dispatcher> native_;
};

}  // namespace airlock::api
