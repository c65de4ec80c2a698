// Takes HTTP requests to guests' ports, for both APIs.
#pragma once

#include "api/caller.h"
#include "api/ingress/address.h"
#include "api/options.h"
#include "http/exchange.h"
#include "http/tls.h"
#include "session/sessions.h"

namespace airlock::api::ingress {

// Where a request leads, and how it came.
struct Way {
  session::Pass pass;
  Site site = Site::kApi;
  std::string target;  // For the service.
  std::string prefix;  // What the client's path has before that.
};

class Forwarder {
 public:
  Forwarder(session::Sessions& sessions, Clock& clock, const Options& options)
      : sessions_{sessions}, clock_{clock}, options_{options} {}

  // For a request without an API key. Checks the port's visibility, and answers any error as E2B does.
  Task<Result<>> handle(http::Exchange& exchange, Caller& caller, Address address);

  // Leaves an error to the caller, who may find that the reply has begun. kUnauthenticated if the request
  // needs the sandbox's token and lacks it; otherwise as Ports::visit and http::forward. Once the service may
  // have seen the request, the error has the `reason` kNoProperReply.
  Task<Result<>> forward(http::Exchange& exchange, Caller& caller, Way way);

  // Of a port, by its host name.
  std::string url_of(SandboxId sandbox, uint16_t port) const;

 private:
  std::string_view scheme() const;
  Task<Result<>> check_may_run_code(const http::Request& request, Caller& caller, const Way& way) const;
  Task<Result<>> visit(http::Exchange& exchange, const Way& way);
  Task<Result<std::unique_ptr<Duplex>>> begin_tls(std::unique_ptr<Duplex> service, std::string host);
  Task<Result<>> converse(http::Exchange& exchange, const Way& way, std::unique_ptr<Duplex> service);
  void edit_request(const http::Exchange& exchange, const Way& way, http::Headers& headers) const;

  session::Sessions& sessions_;
  Clock& clock_;
  const Options& options_;
  std::optional<http::TlsClient> tls_;  // Made at its first use.
};

}  // namespace airlock::api::ingress
