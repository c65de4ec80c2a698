// A gateway in this process. Its guests are socket pairs, and its resolver and origins listen on loopback.
#pragma once

#include <sys/mman.h>
#include <sys/socket.h>

#include "base/loop.h"
#include "base/stream.h"
#include "base/test_support.h"
#include "gateway/sockets.h"
#include "gateway/streams.h"

namespace airlock::gateway {

inline egress::Hostname host(std::string_view text) { return egress::Hostname::parse(text).value(); }
inline egress::Address address(std::string_view text) { return egress::Address::parse(text).value(); }

inline egress::Rule allow(std::string_view name) {
  return {.label = "the rule", .allows = true, .target = host(name)};
}

struct Listener {
  explicit Listener(int type) : socket{::socket(AF_INET, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)} {
    sockaddr_in bound = to_sockaddr({127, 0, 0, 1}, 0);
    socklen_t size = sizeof bound;
    EXPECT_EQ(::bind(socket.get(), reinterpret_cast<sockaddr*>(&bound), size), 0);
    ::getsockname(socket.get(), reinterpret_cast<sockaddr*>(&bound), &size);
    if (type == SOCK_STREAM) ::listen(socket.get(), 8);
    endpoint = to_endpoint(bound);
  }

  Fd socket;
  egress::Endpoint endpoint;
};

class Rig {
 public:
  using End = std::unique_ptr<Channel>;

  Rig() {
    const Certificate::Subject subject{.role = Certificate::Role::kRoot,
                                       .name = "root",
                                       .not_before = real_clock.now() - 1h,
                                       .not_after = real_clock.now() + 1h};
    const PrivateKey key = PrivateKey::random();
    const Certificate root = must(Certificate::self_sign(subject, key));
    for (Tls* tls : {&context.tls, &peers}) {
      Fd roots{::memfd_create("roots", MFD_CLOEXEC)};
      must(write_all(roots, root.pem()));
      tls->set_roots(std::move(roots));
      tls->set_issuer(root.der(), key.bytes());
    }
    chores.spawn(resolve());
  }

  ~Rig() {
    loop.run(streams.close());
    loop.run(chores.cancel_and_join());
  }

  void grant(egress::Grant wanted) {
    context.gatekeeper.update(
        {.reachable = {must(egress::Range::parse("127.0.0.1"))}, .resolvers = {dns.endpoint}},
        std::move(wanted));
  }
  void allow_only(std::vector<egress::Rule> rules) { grant({.policy = {{.rules = std::move(rules)}}}); }

  template <typename T>
  Result<T> run(Task<Result<T>> task) {
    return loop.run(with_deadline(real_clock, 60s, "the test's step", std::move(task)));
  }

  // As the guest, to the origin's port.
  End dial(std::string_view to = "203.0.113.1") {
    auto [ours, theirs] = must(make_socket_pair(SOCK_STREAM | SOCK_NONBLOCK));
    streams.take(std::move(theirs), {.address = address(to), .port = origin.endpoint.port});
    return std::make_unique<Channel>(loop.executor(), std::move(ours));
  }

  End dial_tls(std::string_view name) {
    End guest = dial();
    must(run(guest->start_tls(must(peers.for_origin(host(name), kOfferHttp1)))));
    return guest;
  }

  // As the origin.
  End accept() {
    must(run(wait_readable(origin.socket)));
    return std::make_unique<Channel>(loop.executor(),
                                     Fd{::accept4(origin.socket.get(), nullptr, nullptr, SOCK_NONBLOCK)});
  }

  Result<> prove_to_be(Channel& end, std::string_view name) {
    return run(end.start_tls(must(peers.for_guest(host(name), kOfferHttp1))));
  }

  bool origin_was_dialled() const {
    return static_cast<bool>(Fd{::accept(origin.socket.get(), nullptr, nullptr)});
  }

  void send(Channel& end, std::string_view text) {
    end.queue(text);
    must(run(end.flush()));
  }

  // Up to and with `mark`, or all that comes before the end or a break.
  std::string receive(Channel& end, std::string_view mark = "") {
    while ((mark.empty() || !end.input().contains(mark))) {
      const auto more = run(end.fill());
      EXPECT_TRUE(more || more.error().code != Code::kTimeout);
      if (!more.value_or(false)) break;
    }
    const size_t found = mark.empty() ? std::string_view::npos : end.input().find(mark);
    std::string text{end.input().substr(0, found == std::string_view::npos ? found : found + mark.size())};
    end.consume(text.size());
    return text;
  }

  Loop loop;
  SystemClock real_clock;
  Context context{.executor = loop.executor(),
                  .clock = real_clock,
                  .gatekeeper = Gatekeeper{[](const egress::Address&) { return false; }}};
  Streams streams{context, Fd{}};
  Tls peers{real_clock};
  Listener origin{SOCK_STREAM};
  Listener dns{SOCK_DGRAM};
  Ipv4 answer{127, 0, 0, 1};  // To every lookup.
  bool forges_first = false;  // Each answer then comes after one with another id.
  std::vector<std::string> lookups;
  TaskGroup chores{loop.executor()};

 private:
  Task<> resolve() {
    while (co_await wait_readable(dns.socket)) {
      std::string bytes(dns::kLongestDatagram, '\0');
      sockaddr from{};
      socklen_t size = sizeof from;
      bytes.resize(::recvfrom(dns.socket.get(), bytes.data(), bytes.size(), 0, &from, &size));
      const dns::Message query = dns::parse(bytes).value();
      lookups.push_back(query.name->text());
      const auto tell = [&](const dns::Message& as, Ipv4 given) {
        const std::string reply =
            dns::make_reply(as, dns::Status::kOk, std::span{&given, as.type == dns::Type::kA ? 1U : 0U});
        ::sendto(dns.socket.get(), reply.data(), reply.size(), 0, &from, size);
      };
      dns::Message forged = query;
      ++forged.id;
      if (forges_first) tell(forged, {127, 6, 6, 6});
      tell(query, answer);
    }
  }
};

inline constexpr std::string_view kEndOfHead = "\r\n\r\n";
inline constexpr std::string_view kEmptyReply = "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n";

inline std::string get(std::string_view authority, std::string_view rest = "") {
  return fmt::format("GET / HTTP/1.1\r\nHost: {}\r\n{}\r\n", authority, rest);
}

class Gateway : public testing::Test, public Rig {
 protected:
  Gateway() { allow_only({allow("a.test")}); }

  void give_secret() {
    grant({.policy = {{.rules = {allow("a.test")}}},
           .credentials = {{.label = "key",
                            .host = host("a.test"),
                            .port = origin.endpoint.port,
                            .header = "authorization",
                            .value = "Bearer hunter2222",
                            .masks = {"hunter2222"}}}});
  }

  // The origin's end of a request that the guest has sent.
  End arrive(Channel& guest, std::string_view request, bool secure = false) {
    send(guest, request);
    End end = accept();
    if (secure) must(prove_to_be(*end, "a.test"));
    return end;
  }

  std::string reply_to(std::string_view request) {
    const End guest = dial();
    send(*guest, request);
    return receive(*guest);
  }
};

}  // namespace airlock::gateway
