#include "gateway/resolver.h"

#define CARES_NO_DEPRECATED  // Debian 12 has none of the successors.
#include <ares.h>
#include <sys/random.h>
#include <sys/socket.h>

#include <algorithm>
#include <bit>

#include "base/stream.h"
#include "gateway/channel.h"
#include "gateway/reader.h"
#include "gateway/sockets.h"
#include "gateway/upstream_proxy.h"

namespace airlock::gateway {
namespace {

using egress::Address;

constexpr int kMostAddresses = 8;
constexpr size_t kMostCached = 512;
constexpr size_t kLongestCached = 4 * kKiB;
constexpr Duration kReplyLimit = 2s;
constexpr int kRounds = 2;
constexpr Duration kLeastLife = 1s;
constexpr Duration kMostLife = 5min;

struct Found {
  std::vector<Address> addresses;
  Duration life = kLeastLife;
};

// c-ares follows the aliases.
template <typename Record, typename Parse, typename Convert>
Found read_records(std::string_view reply, Parse parse, Convert convert) {
  std::array<Record, kMostAddresses> records{};
  int count = kMostAddresses;
  const auto* const bytes = reinterpret_cast<const unsigned char*>(reply.data());
  if (parse(bytes, static_cast<int>(reply.size()), nullptr, records.data(), &count) != ARES_SUCCESS)
    return {};
  Found found{.life = count > 0 ? kMostLife : kLeastLife};
  for (const Record& record : std::span{records}.first(static_cast<size_t>(count))) {
    found.addresses.push_back(convert(record));
    found.life = std::clamp<Duration>(std::chrono::seconds{record.ttl}, kLeastLife, found.life);
  }
  return found;
}

Found read_addresses(std::string_view reply, dns::Type type) {
  if (type == dns::Type::kA) {
    return read_records<ares_addrttl>(reply, ares_parse_a_reply, [](const ares_addrttl& record) {
      return Address::from(std::bit_cast<Ipv4>(record.ipaddr));
    });
  }
  if (type != dns::Type::kAaaa) return {};
  return read_records<ares_addr6ttl>(reply, ares_parse_aaaa_reply, [](const ares_addr6ttl& record) {
    return std::bit_cast<Address>(record.ip6addr);
  });
}

bool answers(std::string_view reply, std::string_view query) {
  const auto got = dns::parse(reply);
  const auto asked = dns::parse(query);
  return got && asked && got->is_reply && got->id == asked->id && got->name == asked->name &&
         got->type == asked->type;
}

Task<Result<std::string>> ask_over_tcp(egress::Endpoint server, std::string query,
                                       std::optional<egress::Proxy> proxy = std::nullopt) {
  CO_TRY(Fd socket, co_await (proxy ? connect_to_proxy(*proxy) : connect_tcp(server)));
  Channel channel{co_await boost::asio::this_coro::executor, std::move(socket)};
  if (proxy) CO_TRY(co_await open_tunnel(channel, *proxy, server.text()));
  std::string size;
  append_number(size, query.size(), 2);
  channel.queue(size + query);
  CO_TRY(co_await channel.flush());
  for (bool more = true; more;) {
    CO_TRY(more, co_await channel.fill());
    const std::string_view reply = Reader{channel.input()}.counted(2);
    if (answers(reply, query)) co_return std::string{reply};
  }
  co_return fail(Code::kUnavailable, "the resolver hung up");
}

// Each query has a port of its own and a random id, both of which a forger would have to guess.
Task<Result<std::string>> ask_over_udp(egress::Endpoint server, std::string query) {
  CO_TRY(const Fd socket, connect_udp(server));
  if (::send(socket.get(), query.data(), query.size(), 0) < 0) co_return errno_error("ask the resolver");
  std::string reply;
  while (!answers(reply, query)) {
    CO_TRY(co_await wait_readable(socket));
    reply.resize(kLongestCached);
    const ssize_t size = ::recv(socket.get(), reply.data(), reply.size(), 0);
    if (size < 0 && errno != EAGAIN) co_return errno_error("ask the resolver");
    reply.resize(static_cast<size_t>(std::max<ssize_t>(size, 0)));
  }
  reply.shrink_to_fit();
  co_return reply;
}

Task<Result<std::string>> ask_operators(egress::Endpoint server, std::string query) {
  CO_TRY(std::string reply, co_await ask_over_udp(server, query));
  if (dns::parse(reply)->is_truncated) co_return co_await ask_over_tcp(server, std::move(query));
  co_return reply;
}

egress::Query query_for(const egress::Endpoint& resolver, egress::Traffic traffic) {
  return {.traffic = traffic,
          .route = egress::Route::kByAddress,
          .address = resolver.address,
          .port = resolver.port,
          .is_intermediary = true};
}

}  // namespace

bool RateLimit::admit(Time now) {
  // The upper bound matters only if the clock has been set back.
  const Time rested_at = std::clamp(rested_at_, now, now + burst_ * interval_);
  const bool admitted = rested_at + interval_ <= now + burst_ * interval_;
  rested_at_ = admitted ? rested_at + interval_ : rested_at;
  return admitted;
}

// A tenant's resolver must itself be allowed, by one protocol or the other.
egress::Verdict Resolver::judge(const egress::Hostname& name, const Errand& errand) const {
  egress::Verdict verdict = gatekeeper_.judge(
      {.traffic = egress::Traffic::kLookup, .name = name, .is_intermediary = errand.is_for_intermediary});
  if (!verdict || !errand.resolver) return verdict;
  if (std::ranges::count(gatekeeper_.grant().resolvers.value_or(std::vector<egress::Endpoint>{}),
                         *errand.resolver) == 0)
    return {.rule = "gateway: the policy changed"};
  const egress::Verdict by_tcp = gatekeeper_.judge(query_for(*errand.resolver, egress::Traffic::kStream));
  if (by_tcp || gatekeeper_.judge(query_for(*errand.resolver, egress::Traffic::kDatagram))) return verdict;
  return {.rule = "resolvers: " + by_tcp.rule};
}

// UDP would go round the operator's proxy.
Task<Result<std::string>> Resolver::ask_tenants(egress::Endpoint server, std::string query) {
  const egress::Query by_tcp = query_for(server, egress::Traffic::kStream);
  const auto proxy =
      needs_proxy(gatekeeper_.platform(), by_tcp) ? gatekeeper_.platform().proxy : std::nullopt;
  if (!proxy && gatekeeper_.judge(query_for(server, egress::Traffic::kDatagram))) {
    CO_TRY(std::string reply, co_await ask_over_udp(server, query));
    if (!dns::parse(reply)->is_truncated) co_return reply;
  }
  if (const egress::Verdict verdict = gatekeeper_.judge(by_tcp); !verdict)
    co_return fail(Code::kUnavailable, "TCP to the resolver is refused ({})", verdict.rule);
  co_return co_await ask_over_tcp(server, std::move(query), proxy);
}

Task<Result<std::string>> Resolver::ask_upstream(const egress::Hostname& name, dns::Type type,
                                                 const Errand& errand) {
  Result<std::string> reply = fail(Code::kUnavailable, "there is no resolver");
  const std::vector<egress::Endpoint> servers =
      errand.resolver ? std::vector{*errand.resolver} : gatekeeper_.platform().resolvers;
  for (size_t attempt = 0; attempt < kRounds * servers.size(); ++attempt) {
    if (!judge(name, errand)) break;
    uint16_t id = 0;
    if (::getrandom(&id, sizeof id, 0) < 0) co_return errno_error("choose a query's id");
    const egress::Endpoint& server = servers[attempt % servers.size()];
    const std::string query = dns::make_query(id, name, type);
    reply =
        co_await with_deadline(clock_, kReplyLimit, "ask the resolver",
                               errand.resolver ? ask_tenants(server, query) : ask_operators(server, query));
    if (!reply) continue;
    const dns::Status status = dns::parse(*reply)->status;
    if (status == dns::Status::kOk || status == dns::Status::kNoSuchName) co_return reply;
    reply = fail(Code::kUnavailable, "the resolver failed with code {}", static_cast<int>(status));
  }
  co_return fail(Code::kUnavailable, "{}", reply.error().message);
}

Task<Result<std::string>> Resolver::ask(egress::Hostname name, dns::Type type, Errand errand) {
  if (cache_.size() >= kMostCached) cache_.clear();
  std::shared_ptr<Entry>& slot = cache_[{name, type, errand.resolver}];
  if (!slot) slot = std::make_shared<Entry>();
  const std::shared_ptr<Entry> entry = slot;
  const auto turn = co_await entry->asking.lock();

  const egress::Verdict verdict = judge(name, errand);
  if (!verdict) co_return fail(Code::kForbidden, "{}", verdict.rule);
  if (clock_.now() < entry->fresh_until) co_return entry->reply;
  if (!(verdict.is_wildcard ? under_wildcards_ : others_).admit(clock_.now())) {
    co_return fail(Code::kExhausted, "gateway: too many lookups");
  }
  auto reply = co_await ask_upstream(name, type, errand);
  if (!reply || reply->size() <= kLongestCached) {
    entry->fresh_until = clock_.now() + (reply ? read_addresses(*reply, type).life : kLeastLife);
    entry->reply = reply;
  }
  co_return reply;
}

Task<Result<std::vector<Address>>> Resolver::addresses(egress::Hostname name, dns::Type type, Errand errand) {
  CO_TRY(const std::string reply, co_await ask(std::move(name), type, errand));
  if (dns::parse(reply)->status == dns::Status::kNoSuchName)
    co_return fail(Code::kNotFound, "there is no such name");
  co_return read_addresses(reply, type).addresses;
}

}  // namespace airlock::gateway
