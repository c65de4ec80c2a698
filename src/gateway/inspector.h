// Judges the requests of one connection, in either version of HTTP, and makes them fit to pass on.
#pragma once

#include "gateway/call.h"
#include "gateway/masker.h"
#include "http/message.h"

namespace airlock::gateway {

struct RequestHead {
  std::string method;
  std::string target;
  std::optional<std::string> authority;
  http::Headers headers;  // Without Host, framing, and those of the hop.
  bool has_body = false;
  bool is_websocket = false;
};

// A request that has been let through. Its permit lasts until its reply has ended.
struct Ticket {
  egress::Query destination;  // Without the request.
  Gatekeeper::Permit permit;
  egress::Decision decision;
  Masker masker;
  std::vector<std::string> credentials;  // The names of the last headers, which the gateway has set.
};

class Inspector {
 public:
  // With a `server_name`, the guest's TLS is terminated, and so the origin is reached by TLS.
  Inspector(Call& call, std::optional<egress::Hostname> server_name)
      : call_{call}, server_name_{std::move(server_name)} {}

  Call& call() { return call_; }
  bool is_secure() const { return server_name_.has_value(); }
  bool has_judged() const { return has_judged_; }

  // Rewrites `head` to what the origin is to get. A denial is logged, and comes as the reply for the guest.
  std::expected<Ticket, http::Response> admit(RequestHead& head);
  http::Response refuse_unread(Denial denial);

  // Whether the call has an origin, and it is this request's.
  bool has_reached(const Ticket& ticket) const { return call_.origin && reached_ == ticket.destination; }

  // Gives the call a new origin. `offer` is for ALPN, and says which version of HTTP will be spoken.
  Task<Allowed<>> reach(egress::Query destination, std::string_view offer);

  // The same for the server name, before any request. A failure is kept for the next reach() to give.
  Task<> reach_ahead(std::string_view offer);

  // Both log.
  void pass(const Ticket& ticket) { call_.record(ticket.decision); }
  http::Response turn_back(egress::Decision decision, Denial denial);

 private:
  Allowed<std::optional<egress::Hostname>> read_authority(RequestHead& head) const;
  Allowed<> decide(RequestHead& head, Ticket& ticket);
  std::string default_host() const;
  void add_credentials(RequestHead& head, const egress::Hostname& host, const egress::Request& request,
                       Ticket& ticket) const;

  Call& call_;
  std::optional<egress::Hostname> server_name_;
  egress::Query reached_;
  std::optional<Denial> early_failure_;
  bool has_judged_ = false;
};

}  // namespace airlock::gateway
