// Everything that the server answers over HTTP. This component only translates: the rules are in model, and
// the work is done by control and session.
#pragma once

#include <memory>

#include "api/options.h"
#include "base/clock.h"
#include "base/loop.h"
#include "http/exchange.h"
#include "session/sessions.h"

namespace airlock::api {

// The parts of an http::Service.
class Api {
 public:
  Api(const Executor& executor, control::Control& control, session::Sessions& sessions, Clock& clock,
      Workers& workers, Options options = {});
  ~Api();

  Task<Result<>> handle(http::Exchange& exchange);
  static http::Response refuse(int status, const Error& error);
  static bool passes_on(const http::Headers& headers);

  // Makes every stream, from now on, tell its client that the server is stopping, and end.
  void end_streams();

  // Ends background work. Call it once no request is under way, and before Sessions::shut_down.
  Task<> shut_down();

 private:
  struct Parts;
  control::Control& control_;
  Clock& clock_;
  std::unique_ptr<Parts> parts_;
};

}  // namespace airlock::api
