// One request on its way through a route, and what all requests share.
#pragma once

#include <optional>
#include <string>

#include "api/budget.h"
#include "api/caller.h"
#include "api/ingress/forwarder.h"
#include "api/json.h"
#include "api/native/limits.h"
#include "api/native/routes.h"
#include "base/loop.h"
#include "http/exchange.h"
#include "http/router.h"
#include "session/sessions.h"

namespace airlock::api::native {

struct Services {
  // Calls `job`, which handles about `bytes` of JSON or base64: at once if that is little, else on a worker.
  template <typename Job, typename T = std::invoke_result_t<Job&>>
  Task<T> compute(size_t bytes, Job job) {
    if (bytes <= kSmallJsonBytes) co_return job();
    co_return co_await workers.run(std::move(job));
  }

  // To race with what a stream waits for.
  template <typename T>
  Task<Result<T>> fail_at_stop() {
    while (!stopping) co_await stop_announced.wait();
    co_return fail(Code::kUnavailable, "the server is stopping");
  }

  control::Control& control;
  session::Sessions& sessions;
  ingress::Forwarder& forwarder;
  Clock& clock;
  Workers& workers;
  Json openapi;
  Json frozen_openapi;
  std::string node_id = {};  // Kept from the first stream on, so that no later one has to ask.
  FairBudget large_bodies{kLargeBodyBudget, kLargeBodyBudgetPerSandbox};
  FairBudget listings{kMostListings, kMostListingsPerSandbox};
  Budget anonymous_sockets{kMostAnonymousSockets};
  bool stopping = false;
  Notifier stop_announced = {};
};

struct Call {
  const http::Headers& headers() const { return exchange.request().headers; }
  JsonView body() const { return document.root(); }

  // What `reader` makes of the body, off the event loop if that is large.
  template <typename T>
  Task<T> read_body(T (*reader)(JsonView)) {
    return services.compute(body_bytes, [this, reader] { return reader(body()); });
  }

  // Gives back the body's memory, and its share of the budget, ahead of a long wait.
  void forget_body();

  // For this call's sandbox. kExhausted after kShareWait.
  Task<Result<Budget::Share>> wait_for_share(FairBudget& budget, size_t amount);

  // From the query, which has been checked against the route's parameters.
  std::optional<std::string> text(std::string_view name) const;
  std::optional<int64_t> integer(std::string_view name) const;
  PageRequest page() const;

  bool wants_events() const;
  std::optional<uint64_t> last_event_id() const;
  uint64_t log_position() const;  // The seq of the last line that the client has.
  Result<SessionId> session_id() const;
  Result<OperationId> operation_id() const;

  // For the attach token of the path's session, however it came. Sets `session`.
  Task<Result<>> show_attach_token(std::string token);

  // With the route's status. Forgets the body.
  Task<Result<>> reply(Json json);

  Services& services;
  http::Exchange& exchange;
  Caller& caller;
  const Route& route;
  http::Match match;

  TenantId tenant;                 // Shown by an API key; or for an operator, the one in the path.
  std::optional<Session> session;  // Shown by an attach token.
  SandboxId sandbox;               // From the path, if it has one.
  std::optional<Idempotency> idempotency;
  Budget::Share body_share;
  size_t body_bytes = 0;
  JsonDocument document;
};

// The id in the parameter `field`, which an error names.
template <typename Id>
Result<Id> read_id(std::string_view field, std::string_view text) {
  const auto id = Id::parse(text);
  return id ? id : invalid_field(field, id.error().message);
}

// Whether a header's value, such as "application/json; charset=utf-8", names this media type.
bool is_media_type(std::string_view value, std::string_view type);

// The attach token among the entries of Sec-WebSocket-Protocol, or empty.
std::string_view token_among_protocols(const http::Headers& headers);

// For bytes that are not ours, served from the API's origin: a browser must neither guess their type nor run
// them.
http::Headers opaque_headers();

// An error from reading a request's body, as the client's fault that it is.
Failure broken_body(Error error);

}  // namespace airlock::api::native
