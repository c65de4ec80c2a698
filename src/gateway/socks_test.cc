// A tenant's proxy, which the test plays.
#include "gateway/socks.h"

#include "gateway/reader.h"
#include "gateway/test_rig.h"

namespace airlock::gateway {
namespace {

using namespace std::string_literals;  // NOLINT(google-build-using-namespace): these texts have NULs.
using testing::HasSubstr;

constexpr std::string_view kOpened{"\5\0\0\1\0\0\0\0\0\0", 10};

TEST(SocksReply, EndsWhereItsAddressDoesAndNotBefore) {
  for (const std::string& reply :
       {std::string{kOpened}, "\5\0\0\3\2ab\0\0"s, "\5\0\0\4"s + std::string(18, '\0')}) {
    EXPECT_EQ(must(read_socks_reply(reply + "more")), reply.size());
    for (size_t size = 0; size < reply.size(); ++size)
      EXPECT_EQ(must(read_socks_reply(reply.substr(0, size))), std::nullopt);
  }
  EXPECT_THAT(read_socks_reply("\5\5"), FailsWith(Code::kUnavailable, "connection refused"));
  for (const std::string& other : {"HTTP/1.1"s, "\5\11"s, "\5\0\0\2"s})
    EXPECT_THAT(read_socks_reply(other), FailsWith(Code::kUnavailable, "does not speak"));
}

// The proxy listens where the rig's origin does, so the guest's destination has the same port.
class Socks : public Gateway {
 protected:
  Socks() { use(socks); }

  void use(std::optional<egress::Socks> proxy) {
    grant({.policy = {{.rules = {allow("a.test")}}}, .socks = std::move(proxy)});
  }

  // As the proxy, for a guest whose destination is on loopback.
  void open_tunnel(Channel& proxy, std::string_view early = "") {
    EXPECT_EQ(receive(proxy, "\0\2"s), "\5\2\0\2"s);
    send(proxy, "\5\2");
    EXPECT_EQ(receive(proxy, "word"), "\1\2me\4word");
    send(proxy, "\1\0"s);
    std::string request = "\5\1\0\1\177\0\0\1"s;
    append_number(request, origin.endpoint.port, 2);
    EXPECT_EQ(receive(proxy, request), request);
    send(proxy, std::string{kOpened}.append(early));
  }

  // As the proxy and then the origin, both under TLS.
  End arrive_nested(Channel& guest) {
    socks.tls = egress::Socks::Tls{};
    use(socks);
    send(guest, get("a.test"));
    End end = accept();
    must(prove_to_be(*end, "proxy.test"));
    open_tunnel(*end);
    must(prove_to_be(*end, "a.test"));
    EXPECT_THAT(receive(*end, kEndOfHead), HasSubstr("a.test"));
    return end;
  }

  egress::Socks socks{
      .host = host("proxy.test"), .port = origin.endpoint.port, .username = "me", .password = "word"};
};

TEST_F(Socks, IsGivenTheAddressThatWasJudgedAndNoName) {
  const End guest = dial();
  const End proxy = arrive(*guest, get("a.test"));
  open_tunnel(*proxy);
  EXPECT_THAT(receive(*proxy, kEndOfHead), HasSubstr("GET / HTTP/1.1"));
  send(*proxy, kEmptyReply);
  EXPECT_EQ(receive(*guest, kEndOfHead), kEmptyReply);
}

TEST_F(Socks, AGreetingThatComesWithItsReplyReachesAGuestThatWaits) {
  grant({.policy = {{.allows_by_default = true}}, .socks = socks});
  const End guest = dial("127.0.0.1");
  const End proxy = accept();
  open_tunnel(*proxy, "220 hello\r\n");
  EXPECT_EQ(receive(*guest, "\n"), "220 hello\r\n");
}

TEST_F(Socks, OneThatChoosesAMethodThatWasNotOfferedIsSentNothingMore) {
  const End guest = dial();
  const End proxy = arrive(*guest, get("a.test"));
  receive(*proxy, "\0\2"s);
  send(*proxy, "\5\1");
  EXPECT_EQ(receive(*proxy), "");
  EXPECT_THAT(receive(*guest), HasSubstr("socks5_proxy: it wants other credentials"));
}

TEST_F(Socks, OneThatIsNotWhoItShouldBeIsNotToldThePassword) {
  socks.tls = egress::Socks::Tls{};
  use(socks);
  const End guest = dial();
  const End proxy = arrive(*guest, get("a.test"));
  EXPECT_FALSE(prove_to_be(*proxy, "other.test"));
  EXPECT_THAT(receive(*guest), HasSubstr("not trusted"));
}

TEST_F(Socks, AChangeOfProxyCutsWhatWentAnotherWay) {
  use(std::nullopt);
  const End guest = dial();
  const End end = arrive(*guest, get("a.test"));
  receive(*end, kEndOfHead);
  use(socks);
  guest->queue("more");
  EXPECT_FALSE(run(guest->flush()));
}

TEST_F(Socks, TlsInsideTlsCarriesALongReplyToItsEnd) {
  const End guest = dial_tls("a.test");
  const End end = arrive_nested(*guest);
  const std::string body(60 * kKiB, 'x');
  send(*end, "HTTP/1.1 200 OK\r\n\r\n" + body);
  must(run(end->finish()));
  receive(*guest, kEndOfHead);
  EXPECT_GE(std::ranges::count(receive(*guest), 'x'), std::ssize(body));
  EXPECT_FALSE(guest->was_truncated());
}

TEST_F(Socks, TheProxyCannotPassOffItsOwnEndAsTheOrigins) {
  const End guest = dial_tls("a.test");
  const End end = arrive_nested(*guest);
  send(*end, "HTTP/1.1 200 OK\r\n\r\npart");
  must(run(end->finish(true)));
  EXPECT_THAT(receive(*guest), HasSubstr("part"));
  EXPECT_TRUE(guest->was_truncated());
}

TEST_F(Socks, TheProxyCannotPutAReplyAheadOfTheOriginsHandshake) {
  socks.tls = egress::Socks::Tls{};
  use(socks);
  const End guest = dial_tls("a.test");
  const End proxy = arrive(*guest, get("a.test"));
  must(prove_to_be(*proxy, "proxy.test"));
  open_tunnel(*proxy, kEmptyReply);
  EXPECT_THAT(receive(*guest), HasSubstr("before the handshake"));
}

}  // namespace
}  // namespace airlock::gateway
