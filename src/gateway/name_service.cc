#include "gateway/name_service.h"

#include <algorithm>

#include "gateway/reader.h"

namespace airlock::gateway {
namespace {

using dns::Status;
using dns::Type;
using egress::Address;
using egress::Decision;

constexpr Duration kIdleLimit = 30s;

// Not HTTPS records, which would have clients hide their server name; nor PTR, which maps the host's network.
constexpr std::array kPassedOn{Type::kNs, Type::kCname, Type::kSoa, Type::kMx, Type::kTxt, Type::kSrv};

bool is_refusal(const Error& error) {
  return error.code == Code::kForbidden || error.code == Code::kExhausted;
}

// The guest is not told the addresses of private services.
bool is_blocked(const Context& context, const Address& address) {
  const egress::Query query{.route = egress::Route::kByAddress, .address = address};
  return !egress::decide(context.gatekeeper.platform(), {.policy = {{.allows_by_default = true}}}, query);
}

Task<Result<std::string>> look_up(Context& context, const Address& server, const dns::Message& query) {
  Errand errand;
  if (const auto& resolvers = context.gatekeeper.grant().resolvers) {
    if (resolvers->empty()) co_return fail(Code::kForbidden, "resolvers: there are none");
    const auto asked = std::ranges::find(*resolvers, server, &egress::Endpoint::address);
    if (asked != resolvers->end()) errand.resolver = *asked;
  }
  if (query.type != Type::kA) {
    CO_TRY(std::string reply, co_await context.resolver.ask(*query.name, query.type, errand));
    co_return dns::readdress(std::move(reply), query);
  }
  CO_TRY(const auto addresses, co_await addresses_for_guest(context, *query.name, errand));
  co_return dns::make_reply(query, Status::kOk, addresses);
}

Task<std::string> answer(Context& context, const Address& server, const dns::Message& query) {
  const bool has_policy = context.gatekeeper.grant().policy.has_value();
  if (!query.name || (query.type != Type::kA && !std::ranges::count(kPassedOn, query.type))) {
    co_return dns::make_reply(query, has_policy ? Status::kOk : Status::kRefused);
  }
  egress::Verdict verdict =
      context.gatekeeper.judge({.traffic = egress::Traffic::kLookup, .name = query.name});
  Decision decision{.kind = Decision::Kind::kDns,
                    .outcome = verdict ? Decision::Outcome::kAllowed : Decision::Outcome::kRefused,
                    .host = query.name->text(),
                    .rule = std::move(verdict.rule)};
  Result<std::string> reply = dns::make_reply(query, Status::kRefused);
  if (has_policy) reply = co_await look_up(context, server, query);
  if (!reply) {
    const Error error = reply.error();
    decision.outcome = is_refusal(error) ? Decision::Outcome::kRefused : Decision::Outcome::kFailed;
    (is_refusal(error) ? decision.rule : decision.detail) = error.message;
    const Status failure = is_refusal(error) ? Status::kRefused : Status::kServerFailure;
    reply = dns::make_reply(query, error.code == Code::kNotFound ? Status::kNoSuchName : failure);
  }
  context.journal.record(std::move(decision));
  co_return *std::move(reply);
}

}  // namespace

// A placeholder brings the guest to the gateway, which then says why the name is refused, or dials it by
// IPv6 or through the proxy.
Task<Result<std::vector<Ipv4>>> addresses_for_guest(Context& context, egress::Hostname name, Errand errand) {
  const auto found = co_await context.resolver.addresses(name, Type::kA, errand);
  if (!found) {
    const Code code = found.error().code;
    const bool will_explain =
        code == Code::kForbidden && context.gatekeeper.grant().explains_refusals && !errand.resolver;
    const bool proxy_may_know = context.gatekeeper.platform().proxy && !is_refusal(found.error());
    if (!will_explain && !proxy_may_know) co_return Failure{found.error()};
  }
  std::vector<Ipv4> given;
  for (const Address& address : found.value_or(std::vector<Address>{})) {
    if (!is_blocked(context, address) && !is_placeholder(address)) given.push_back(*address.v4());
  }
  if (given.empty()) given.push_back(placeholder_for(name));
  for (const Ipv4& address : given) context.book.note(Address::from(address), name);
  co_return given;
}

Task<std::string> answer_query(Context& context, Address server, std::string query, size_t most_bytes) {
  const auto parsed = dns::parse(query);
  if (!parsed || parsed->is_reply) co_return "";
  std::string reply = co_await answer(context, server, *parsed);
  co_return reply.size() <= most_bytes ? std::move(reply) : dns::make_truncated_reply(*parsed);
}

Task<Result<>> serve_dns_stream(Context& context, Address server, Channel& guest) {
  while (true) {
    Reader reader{guest.input()};
    std::string query{reader.counted(2)};
    if (!reader.ok()) {
      CO_TRY(const bool more, co_await with_deadline(context.clock, kIdleLimit, "", guest.fill()));
      if (more) continue;
      co_return co_await guest.finish();
    }
    guest.consume(2 + query.size());
    const std::string reply = co_await answer_query(context, server, std::move(query), UINT16_MAX);
    if (reply.empty()) co_return fail(Code::kInvalid, "that is no query");
    std::string size;
    append_number(size, reply.size(), 2);
    guest.queue(size + reply);
    CO_TRY(co_await guest.flush());
  }
}

}  // namespace airlock::gateway
