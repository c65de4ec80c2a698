// Takes a request to its route. In order: the credential and its role, the path, the parameters, the body,
// the handler. So nothing is read or done for a caller who has not shown the route's credential.
#pragma once

#include "api/native/call.h"
#include "api/native/errors.h"

namespace airlock::api::native {

class Dispatcher {
 public:
  Dispatcher(control::Control& control, session::Sessions& sessions, ingress::Forwarder& forwarder,
             Clock& clock, Workers& workers);

  Task<Result<>> handle(http::Exchange& exchange, Caller& caller);
  void end_streams();

 private:
  Task<Result<>> serve(http::Exchange& exchange, Caller& caller, const Route& route, http::Match match);

  // Why a request has no route. `allow` has the methods that its path does take.
  Task<Result<>> explain_miss(const http::Request& request, Caller& caller,
                              std::span<const std::string> segments, std::string allow);

  std::vector<Route> routes_;
  http::Router router_;
  http::Router unsupported_;
  Services services_;
};

}  // namespace airlock::api::native
