#include "gateway/inspector.h"

#include <algorithm>
#include <array>
#include <iterator>

#include "gateway/authority.h"
#include "model/egress/stand_in.h"

namespace airlock::gateway {
namespace {

using egress::Hostname;
using egress::Traffic;

constexpr Duration kHandshakeLimit = 30s;

// With these, some servers act on another method, path or host than the one that was judged.
constexpr auto kOverrides = std::to_array<std::string_view>(
    {"forwarded", "x-forwarded-host", "x-forwarded-server", "x-host", "x-http-host-override", "x-http-method",
     "x-http-method-override", "x-method-override", "x-original-url", "x-rewrite-url"});

void drop(http::Headers& headers, std::span<const std::string_view> names) {
  headers.remove_if([&](const http::Field& field) {
    return std::ranges::any_of(names, [&](auto name) { return http::is_same_variable(field.name, name); });
  });
}

bool is_override(std::string_view header) {
  return std::ranges::any_of(kOverrides, std::bind_front(http::is_same_variable, header));
}

// Any reply of a host's may hold what another request brought it.
std::vector<std::string> secrets_for(const egress::Grant& grant, const Hostname& host) {
  std::vector<std::string> secrets;
  for (const egress::Credential& credential : grant.credentials) {
    if (credential.host == host) std::ranges::copy(credential.masks, std::back_inserter(secrets));
  }
  for (const egress::HeaderRule& rule : grant.header_rules) {
    if (egress::matches(rule.target, host)) std::ranges::copy(rule.masks, std::back_inserter(secrets));
  }
  return secrets;
}

// What an origin knows itself as.
egress::Host identity_of(const Hostname& name) {
  const auto stand_in = egress::StandIn::parse(name);
  return stand_in ? stand_in->identity : name;
}

std::string with_host(std::string_view authority, const egress::Host& host) {
  Authority changed = *Authority::parse(authority);
  std::visit([&](const auto& known) { changed.host = known; }, host);
  return changed.text();
}

auto malformed(std::string how) { return std::unexpected{Denial::malformed(std::move(how))}; }
auto refused(std::string rule) { return std::unexpected{Denial::refused(std::move(rule))}; }

// A whole URL is a target too, and its authority would then be the one that counts.
bool reduce_to_path(RequestHead& head) {
  const size_t scheme_end = head.target.starts_with('/') ? std::string::npos : head.target.find("://");
  if (scheme_end == std::string::npos) return true;
  const size_t start = scheme_end + 3;
  const size_t end = head.target.find('/', start);
  const std::string named = head.target.substr(start, end - start);
  if (head.authority && Authority::parse(named) != Authority::parse(*head.authority)) return false;
  head.authority = named;
  head.target = end == std::string::npos ? "/" : head.target.substr(end);
  return true;
}

}  // namespace

// Gives the name in it, unless it is an address.
Allowed<std::optional<Hostname>> Inspector::read_authority(RequestHead& head) const {
  if (!reduce_to_path(head)) return malformed("the URL and the Host header name different hosts");
  std::optional<Authority> authority{{.host = call_.dialled.address, .port = call_.dialled.port}};
  if (server_name_) authority->host = *server_name_;
  if (head.authority) authority = Authority::parse(*head.authority);
  if (!authority) return malformed("its authority is neither a host name nor an address");
  head.authority = authority->text();
  if (authority->port.value_or(call_.dialled.port) != call_.dialled.port) {
    return refused("gateway: authority differs from the port that was dialled");
  }
  auto* const name = std::get_if<Hostname>(&authority->host);
  if (name == nullptr) return std::nullopt;
  return std::move(*name);
}

Allowed<> Inspector::decide(RequestHead& head, Ticket& ticket) {
  if (head.method == "CONNECT") return refused("gateway: CONNECT is not relayed");
  const auto name = read_authority(head);
  if (!name) return std::unexpected{name.error()};
  if (*name) ticket.decision.host = (*name)->text();
  auto path = egress::RequestPath::parse(head.target);
  if (!path) return malformed("its target is not a path");
  ticket.decision.path = path->text();
  if (server_name_ && *name != server_name_)
    return refused("gateway: authority differs from the server name");

  std::optional<egress::Request> request{{head.method, *std::move(path), head.is_websocket}};
  const Gatekeeper& gatekeeper = call_.context.gatekeeper;
  egress::Query query = *name ? call_.by_name(Traffic::kWeb, **name) : call_.by_address(Traffic::kWeb);
  query.request = std::move(request);
  egress::Verdict verdict = gatekeeper.judge(query);
  if (*name && !server_name_ && call_.may_go_by_address(verdict)) {
    egress::Query direct = call_.by_address(Traffic::kWeb, *name);
    direct.request = query.request;
    if (egress::Verdict other = gatekeeper.judge(direct)) {
      query = std::move(direct);
      verdict = std::move(other);
    }
  }
  if (!verdict) return refused(std::move(verdict.rule));
  ticket.decision.rule = std::move(verdict.rule);

  const bool reads_with_body = head.has_body && (head.method == "GET" || head.method == "HEAD");
  if (reads_with_body && (head.is_websocket || verdict.is_narrow)) {
    return refused("gateway: GET and HEAD may have no body where rules have methods or paths");
  }
  if (const auto stand_in = egress::StandIn::of(query)) {
    head.authority = with_host(*head.authority, stand_in->identity);
  }
  if (server_name_ || call_.stays_on_the_host(query)) add_credentials(head, **name, *query.request, ticket);
  if (verdict.is_narrow && std::ranges::any_of(ticket.credentials, is_override)) {
    return refused(
        "gateway: no rule may override the method, path or host where rules have methods or paths");
  }
  if (verdict.has_paths) {
    const size_t query_start = std::min(head.target.find('?'), head.target.size());
    head.target.replace(0, query_start, query.request->path.text());
  }
  if (verdict.is_narrow && ticket.credentials.empty()) drop(head.headers, kOverrides);

  ticket.destination = query;
  ticket.destination.request.reset();
  ticket.permit = call_.context.gatekeeper.permit(
      {.query = std::move(query), .credentials = ticket.credentials, .reads_with_body = reads_with_body},
      call_);
  return {};
}

void Inspector::add_credentials(RequestHead& head, const Hostname& host, const egress::Request& request,
                                Ticket& ticket) const {
  const egress::Grant& grant = call_.context.gatekeeper.grant();
  if (auto secrets = secrets_for(grant, host); !secrets.empty()) {
    ticket.masker = Masker{std::move(secrets)};
    drop(head.headers, std::to_array<std::string_view>({"accept-encoding", "sec-websocket-extensions"}));
    head.headers.add("accept-encoding", "identity");
    if (head.headers.get("grpc-accept-encoding")) head.headers.set("grpc-accept-encoding", "identity");
  }

  http::Headers ours;
  std::string& labels = ticket.decision.detail;
  const auto credit = [&](const std::string& label) {
    labels.append(labels.empty() ? "" : ", ").append(label);
  };
  for (const auto* credential : egress::credentials_for(grant, host, call_.dialled.port, request)) {
    ours.add(credential->header, credential->value);
    credit(credential->label);
  }
  if (const auto* const rule = egress::header_rule_for(grant, host, call_.dialled.port)) {
    for (const auto& [name, value] : rule->headers) {
      if (!ours.get(name)) ours.add(name, value);
    }
    if (!rule->headers.empty()) credit(rule->label);
  }
  for (const auto& [name, value] : ours) {
    drop(head.headers, {{name}});
    ticket.credentials.push_back(name);
  }
  if (!ticket.credentials.empty()) drop(head.headers, kOverrides);
  for (const auto& [name, value] : ours) head.headers.add(name, value);
}

std::expected<Ticket, http::Response> Inspector::admit(RequestHead& head) {
  has_judged_ = true;
  Ticket ticket{
      .decision = {.kind = egress::Decision::Kind::kHttp,
                   .method = head.is_websocket ? std::string{egress::kWebSocketMethod} : head.method}};
  auto allowed = decide(head, ticket);
  if (ticket.decision.host.empty()) ticket.decision.host = default_host();
  if (!allowed) return std::unexpected{turn_back(std::move(ticket.decision), std::move(allowed).error())};
  return ticket;
}

std::string Inspector::default_host() const {
  return server_name_ ? server_name_->text() : call_.dialled.address.text();
}

http::Response Inspector::refuse_unread(Denial denial) {
  has_judged_ = true;
  return turn_back({.kind = egress::Decision::Kind::kHttp, .host = default_host()}, std::move(denial));
}

http::Response Inspector::turn_back(egress::Decision decision, Denial denial) {
  http::Response reply{.status = denial.status, .headers = {{.name = "content-type", .value = "text/plain"}}};
  if (denial.rule.empty()) {
    reply.body = fmt::format("Airlock could not reach {}: {}\n", decision.host, denial.detail);
  } else {
    reply.headers.add("x-airlock-rule", denial.rule);
    reply.body = fmt::format("Airlock refused this request to {}. Rule: {}{}{}\n", decision.host, denial.rule,
                             denial.detail.empty() ? "" : ": ", denial.detail);
  }
  call_.record(std::move(decision), std::unexpected{std::move(denial)});
  return reply;
}

Task<Allowed<>> Inspector::reach(egress::Query destination, std::string_view offer) {
  if (early_failure_) co_return std::unexpected{*std::exchange(early_failure_, std::nullopt)};
  reached_ = {};
  auto dialled = co_await call_.dial({.query = destination}, !server_name_ && offer == kOfferHttp1);
  if (!dialled) co_return dialled;
  if (server_name_) {
    auto ssl = call_.context.tls.for_origin(identity_of(*server_name_), offer);
    auto secured = ssl ? co_await with_deadline(call_.context.clock, kHandshakeLimit, "shake hands",
                                                call_.origin->start_tls(*std::move(ssl)))
                       : Failure{ssl.error()};
    if (secured && offer == kOfferHttp2 && call_.origin->negotiated_protocol() != "h2") {
      secured = fail(Code::kUnsupported, "it does not speak HTTP/2");
    }
    if (!secured) {
      call_.hang_up();
      co_return std::unexpected{Denial::failed(secured.error().message)};
    }
  }
  reached_ = std::move(destination);
  co_return Allowed<>{};
}

Task<> Inspector::reach_ahead(std::string_view offer) {
  const auto reached = co_await reach(call_.by_name(Traffic::kWeb, *server_name_), offer);
  if (!reached) early_failure_ = reached.error();
}

}  // namespace airlock::gateway
