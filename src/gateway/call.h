// One TCP connection of the guest's, and the one to an origin that stands for it.
#pragma once

#include <optional>

#include "gateway/channel.h"
#include "gateway/context.h"

namespace airlock::gateway {

// Why the guest does not get what it asked for.
struct Denial {
  static Denial refused(std::string rule) { return {.status = 403, .rule = std::move(rule)}; }
  static Denial malformed(std::string how, int status = 400);
  static Denial failed(std::string why) { return {.status = 502, .detail = std::move(why)}; }

  int status = 403;
  std::string rule;
  std::string detail;
};

template <typename T = void>
using Allowed = std::expected<T, Denial>;

class Call final : public Revocable {
 public:
  Call(Context& shared, Fd socket, egress::Endpoint to)
      : context{shared}, guest{shared.executor, std::move(socket)}, dialled{to} {}

  // About what the guest dialled, or else about `name` on that port.
  egress::Query by_address(egress::Traffic traffic, std::optional<egress::Hostname> claimed = {}) const;
  egress::Query by_name(egress::Traffic traffic, egress::Hostname name) const;

  // Whether it is for a stand-in of a loopback address, which is dialled directly.
  bool stays_on_the_host(const egress::Query& query) const;

  // The operator's. Where the tenant has one too, it is only that which goes by the operator's.
  bool goes_by_proxy(const egress::Query& query) const;

  // For web traffic with that verdict on its name: whether to try the address that was dialled instead. A
  // name's rule is served by name, and so is a default behind a proxy, whose own rules are about names.
  bool may_go_by_address(const egress::Verdict& by_name) const;

  // Replaces `origin`. Each address is judged right before it is dialled, and a name's come from the
  // gateway's own resolver. With `speaks_http`, a proxy is not asked for a tunnel.
  Task<Allowed<>> dial(Gatekeeper::Terms terms, bool speaks_http = false);
  void hang_up();

  // Whether the guest is told of a denial in a reply, and not by a reset.
  bool explains() const;

  // Logs `decision`, with this call's port and the outcome that fits.
  void record(egress::Decision decision, const Allowed<>& outcome = {});

  void revoke() override;
  Task<> until_revoked();

  Context& context;
  Channel guest;
  const egress::Endpoint dialled;
  std::optional<Channel> origin;
  bool origin_is_proxy = false;  // It wants whole URLs, and its own authorization.

 private:
  bool goes_by_socks(const egress::Query& query) const;
  Task<Allowed<>> reach(Gatekeeper::Terms terms, bool speaks_http);
  Task<Allowed<>> dial_through_socks(egress::Endpoint to, Duration limit);
  Task<Result<>> greet_socks(const egress::Socks& socks, egress::Endpoint to);
  Task<Allowed<>> dial_address(Gatekeeper::Terms terms, Duration limit);
  Task<Allowed<>> dial_name(Gatekeeper::Terms terms);
  Task<Allowed<>> dial_proxy(Gatekeeper::Terms terms, bool speaks_http);
  Allowed<> hold(Gatekeeper::Terms terms);

  std::vector<Gatekeeper::Permit> permits_;
  bool revoked_ = false;
  Notifier changed_;
};

}  // namespace airlock::gateway
