// E2B's control plane, as a translation onto the core that /v1 uses.
#pragma once

#include <vector>

#include "api/e2b/call.h"
#include "api/e2b/routes.h"

namespace airlock::api::e2b {

class ControlPlane {
 public:
  explicit ControlPlane(Services services);

  // Whether the path is under one of E2B's roots.
  static bool serves(const http::Request& request);

  Task<Result<>> handle(http::Exchange& exchange, Caller& caller);

 private:
  Task<Result<>> serve(http::Exchange& exchange, Caller& caller);

  Services services_;
  std::vector<Route> routes_;
  http::Router router_;
};

}  // namespace airlock::api::e2b
