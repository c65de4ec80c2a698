#include "gateway/call.h"

#include "gateway/sockets.h"
#include "gateway/socks.h"
#include "gateway/upstream_proxy.h"
#include "model/egress/stand_in.h"

namespace airlock::gateway {
namespace {

using egress::Address;
using egress::Query;
using egress::Route;

constexpr Duration kConnectLimit = 15s;
constexpr Duration kConnectLimitWithOthers = 3s;  // While there is another address to try.

Denial from_lookup(const Error& error) {
  const bool is_refusal = error.code == Code::kForbidden || error.code == Code::kExhausted;
  return is_refusal ? Denial::refused(error.message) : Denial::failed(error.message);
}

}  // namespace

Denial Denial::malformed(std::string how, int status) {
  return {.status = status, .rule = "gateway: malformed request", .detail = std::move(how)};
}

Query Call::by_address(egress::Traffic traffic, std::optional<egress::Hostname> claimed) const {
  return {.traffic = traffic,
          .route = Route::kByAddress,
          .name = std::move(claimed),
          .address = dialled.address,
          .port = dialled.port};
}

Query Call::by_name(egress::Traffic traffic, egress::Hostname name) const {
  Query query{.traffic = traffic, .route = Route::kByName, .name = std::move(name), .port = dialled.port};
  if (const auto stand_in = egress::StandIn::parse(*query.name)) {
    query.route = Route::kByAddress;
    query.address = stand_in->address;
  }
  return query;
}

bool Call::stays_on_the_host(const Query& query) const {
  return egress::StandIn::of(query) && egress::is_loopback(*query.address) && !goes_by_socks(query) &&
         !goes_by_proxy(query);
}

bool Call::goes_by_proxy(const Query& query) const {
  return !goes_by_socks(query) && needs_proxy(context.gatekeeper.platform(), query);
}

bool Call::goes_by_socks(const Query& query) const {
  return context.gatekeeper.grant().socks && !query.is_intermediary;
}

bool Call::may_go_by_address(const egress::Verdict& by_name) const {
  return !by_name ||
         (by_name.access == egress::Access::kOpen && !goes_by_proxy(by_address(egress::Traffic::kWeb)));
}

Allowed<> Call::hold(Gatekeeper::Terms terms) {
  egress::Verdict verdict = context.gatekeeper.judge(terms.query, terms.known_as);
  if (verdict.access < terms.least) return std::unexpected{Denial::refused(std::move(verdict.rule))};
  permits_.push_back(context.gatekeeper.permit(std::move(terms), *this));
  return {};
}

Task<Allowed<>> Call::dial_address(Gatekeeper::Terms terms, Duration limit) {
  const egress::Endpoint to{.address = *terms.query.address, .port = terms.query.port};
  const bool is_tunnelled = goes_by_socks(terms.query);
  if (auto held = hold(std::move(terms)); !held) co_return held;
  if (is_tunnelled) co_return co_await dial_through_socks(to, limit);
  auto socket = co_await with_deadline(context.clock, limit, "connect", connect_tcp(to));
  if (!socket) {
    permits_.pop_back();
    co_return std::unexpected{Denial::failed(socket.error().message)};
  }
  origin.emplace(context.executor, *std::move(socket));
  co_return Allowed<>{};
}

// The proxy is judged and dialled like an origin, and so through the operator's if there is one.
Task<Allowed<>> Call::dial_through_socks(egress::Endpoint to, Duration limit) {
  const egress::Socks socks = *context.gatekeeper.grant().socks;
  const size_t held = permits_.size();
  Allowed<> reached = co_await reach({.query = egress::query_for(socks)}, false);
  if (reached && !revoked_) {
    const auto opened = co_await with_deadline(context.clock, limit, "open a tunnel", greet_socks(socks, to));
    if (!opened) reached = std::unexpected{Denial::failed(opened.error().message)};
  }
  if (reached) co_return reached;
  origin.reset();
  permits_.resize(held - 1);
  Denial& denial = reached.error();
  (denial.rule.empty() ? denial.detail : denial.rule).insert(0, "socks5_proxy: ");
  co_return reached;
}

Task<Result<>> Call::greet_socks(const egress::Socks& socks, egress::Endpoint to) {
  if (socks.tls) {
    CO_TRY(Ssl ssl, context.tls.for_proxy(socks));
    CO_TRY(co_await origin->start_tls(std::move(ssl)));
  }
  co_return co_await open_socks_tunnel(*origin, socks, to);
}

// Of several reasons to fail, the first is given.
Task<Allowed<>> Call::dial_name(Gatekeeper::Terms terms) {
  std::optional<Denial> first;
  for (const dns::Type family : dns::kAddressTypes) {
    const auto addresses = co_await context.resolver.addresses(
        *terms.query.name, family, {.is_for_intermediary = terms.query.is_intermediary});
    if (!addresses) co_return std::unexpected{first.value_or(from_lookup(addresses.error()))};
    for (const Address& address : *addresses) {
      terms.query.address = address;
      const bool is_last = &address == &addresses->back();
      auto reached = co_await dial_address(terms, is_last ? kConnectLimit : kConnectLimitWithOthers);
      if (reached) co_return reached;
      if (!first) first = std::move(reached).error();
    }
  }
  co_return std::unexpected{first.value_or(Denial::failed("the name has no address"))};
}

// The proxy resolves the name again, and may know one that the gateway's resolver does not. So this stops
// only the addresses that it can see. If it refuses an IPv6 one, the proxy gets an IPv4 one in the name's
// place.
Task<Allowed<>> Call::dial_proxy(Gatekeeper::Terms terms, bool speaks_http) {
  Query& query = terms.query;
  std::optional<Address> first;
  for (size_t family = 0; query.route == Route::kByName && family < dns::kAddressTypes.size(); ++family) {
    const auto addresses = co_await context.resolver.addresses(
        *query.name, dns::kAddressTypes[family], {.is_for_intermediary = query.is_intermediary});
    if (!addresses && !from_lookup(addresses.error()).rule.empty())
      co_return std::unexpected{from_lookup(addresses.error())};
    if (!addresses) break;
    for (const Address& address : *addresses) {
      Gatekeeper::Terms resolved = terms;
      resolved.query.address = address;
      auto held = hold(std::move(resolved));
      if (held && family == 0) first = first.value_or(address);
      if (held) continue;
      if (family == 0 || !first) co_return held;
      query.route = Route::kByAddress;
      query.address = first;
      speaks_http = false;
      break;
    }
  }
  const egress::Proxy proxy = context.gatekeeper.platform().proxy.value_or(egress::Proxy{});
  auto socket = co_await with_deadline(context.clock, kConnectLimit, "connect", connect_to_proxy(proxy));
  if (!socket) co_return std::unexpected{Denial::failed("the proxy: " + socket.error().message)};
  origin.emplace(context.executor, *std::move(socket));
  origin_is_proxy = speaks_http;
  if (speaks_http || revoked_) co_return Allowed<>{};
  const auto opened = co_await with_deadline(context.clock, 2 * kConnectLimit, "open a tunnel",
                                             open_tunnel(*origin, proxy, authority_of(query)));
  if (!opened) co_return std::unexpected{Denial::failed("the proxy: " + opened.error().message)};
  co_return Allowed<>{};
}

Task<Allowed<>> Call::reach(Gatekeeper::Terms terms, bool speaks_http) {
  if (auto held = hold(terms); !held) co_return held;
  if (goes_by_proxy(terms.query)) co_return co_await dial_proxy(std::move(terms), speaks_http);
  if (!terms.query.address) co_return co_await dial_name(std::move(terms));
  co_return co_await dial_address(std::move(terms), kConnectLimit);
}

Task<Allowed<>> Call::dial(Gatekeeper::Terms terms, bool speaks_http) {
  hang_up();
  Allowed<> reached = co_await reach(std::move(terms), speaks_http);
  if (revoked_) reached = std::unexpected{Denial::refused("gateway: the policy changed")};
  if (!reached) hang_up();
  co_return reached;
}

void Call::hang_up() {
  origin.reset();
  origin_is_proxy = false;
  permits_.clear();
}

bool Call::explains() const { return context.gatekeeper.grant().explains_refusals; }

void Call::record(egress::Decision decision, const Allowed<>& outcome) {
  using enum egress::Decision::Outcome;
  decision.port = dialled.port;
  decision.outcome = kAllowed;
  if (!outcome) {
    const Denial& denial = outcome.error();
    decision.outcome = denial.rule.empty() ? kFailed : kRefused;
    if (!denial.rule.empty()) decision.rule = denial.rule;
    decision.detail = denial.detail;
  }
  context.journal.record(std::move(decision));
}

void Call::revoke() {
  revoked_ = true;
  guest.cut();
  if (origin) origin->cut();
  changed_.notify_all();
}

Task<> Call::until_revoked() {
  while (!revoked_) co_await changed_.wait();
}

}  // namespace airlock::gateway
