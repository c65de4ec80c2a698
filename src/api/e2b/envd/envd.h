// What E2B serves on a sandbox's port 49983: commands, terminals, files and watches. Here the host serves it,
// as calls to the guest's agent.
#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "api/caller.h"
#include "api/e2b/journal.h"
#include "base/loop.h"
#include "http/exchange.h"
#include "session/sessions.h"

namespace airlock::api::e2b {

namespace envd {
struct Services;
}

class Envd {
 public:
  Envd(const Executor& executor, session::Sessions& sessions, Journal& journal, Clock& clock,
       Workers& workers);
  ~Envd();

  // Whether a request that names no sandbox is for envd all the same: a signed URL, or a browser's preflight.
  static bool serves(const http::Request& request);

  // `sandbox` is as the client spelled it.
  Task<Result<>> handle(http::Exchange& exchange, Caller& caller, std::optional<std::string_view> sandbox);

  // As in Api.
  void end_streams();
  Task<> shut_down();

 private:
  std::unique_ptr<envd::Services> services_;
};

}  // namespace airlock::api::e2b
