#include "http/tls.h"

#include "base/crypto.h"
#include "http/test_rig.h"

namespace airlock::http {
namespace {

using ::testing::AllOf;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::StartsWith;

constexpr std::string_view kGet = "GET / HTTP/1.1\r\nHost: h\r\n\r\n";

Identity self_signed(std::string name) {
  const Time now = SystemClock{}.now();
  const PrivateKey key = PrivateKey::random();
  const Certificate::Subject subject{
      .name = std::move(name), .not_before = now - 1h, .not_after = now + 1h, .hosts = {"127.0.0.1"}};
  return {.chain = {must(Certificate::self_sign(subject, key))}, .key = key};
}

Task<Result<>> handle(Exchange& exchange) {
  const std::string& path = exchange.request().path;
  if (path == "/wait") co_await Notifier{}.wait();
  if (path == "/stream" || path == "/broken") {
    CO_TRY(co_await exchange.start_body(200, {}, std::nullopt));
    CO_TRY(co_await exchange.write("abc"));
    co_return path == "/broken" ? Result<>{fail(Code::kInternal, "broken")} : Result<>{};
  }
  if (path == "/socket") {
    CO_TRY(WebSocket* const socket, co_await exchange.upgrade("", kMiB));
    CO_TRY(const auto message, co_await socket->receive());
    co_return co_await socket->send(message.value());
  }
  CO_TRY(std::string body, co_await exchange.read_body(8 * kMiB));
  co_return co_await exchange.reply({.body = std::move(body)});
}

struct Tls : ::testing::Test {
  Rig& start(Limits limits = {}) {
    const auto source = [this](std::string_view name) {
      asked_for = name;
      return identity;
    };
    return rig.emplace(Service{.handle = handle}, limits, must(TlsServer::make(source)));
  }

  Client client() { return must(rig->run(Client::connect(rig->real_clock, rig->address, 20s, &trusting))); }

  Peer secure_peer(std::string_view first_bytes) {
    Peer peer{*rig};
    must(peer.shake_hands(trusting, "ours.test"));
    peer.send(first_bytes);
    return peer;
  }

  const Identity identity = self_signed("ours.test");
  const TlsClient trusting = must(TlsClient::trusting(identity.chain));
  std::string asked_for;
  std::optional<Rig> rig;
};

TEST_F(Tls, CarriesBodiesOfAnySizeOnOneConnection) {
  start();
  Client one = client();
  for (const size_t size : {0UL, 1UL, 16 * kKiB - 1, 16 * kKiB, 16 * kKiB + 1, 5 * kMiB}) {
    const std::string body = random_bytes(size);
    const Response reply = must(rig->run(one.fetch({.method = "PUT", .target = "/", .body = body}, size)));
    EXPECT_TRUE(reply.body == body) << size;
  }
}

TEST_F(Tls, CarriesAWebSocket) {
  start();
  Client one = client();
  const auto socket = must(rig->run(one.upgrade("/socket", {}, kMiB))).socket;
  const std::string message(100 * kKiB, 'x');
  must(rig->run(socket->send({.data = message})));
  EXPECT_TRUE(must(rig->run(socket->receive())).value().data == message);
}

TEST_F(Tls, AClientAcceptsOnlyWhatItTrustsUnderTheNameThatItAskedFor) {
  start();
  must(Peer{*rig}.shake_hands(trusting, "ours.test"));
  EXPECT_EQ(asked_for, "ours.test");
  must(Peer{*rig}.shake_hands(trusting, "127.0.0.1"));
  EXPECT_EQ(asked_for, "");
  EXPECT_THAT(Peer{*rig}.shake_hands(trusting, "theirs.test"), FailsWith(Code::kUnauthenticated, "mismatch"));
  EXPECT_THAT(Peer{*rig}.shake_hands(trusting, "127.0.0.2"), FailsWith(Code::kUnauthenticated, "mismatch"));
  EXPECT_THAT(Peer{*rig}.shake_hands(must(TlsClient::trusting({})), "ours.test"),
              FailsWith(Code::kUnauthenticated, "not trusted"));
}

TEST_F(Tls, APinnedClientMindsTheCertificateAndNotTheName) {
  start();
  must(Peer{*rig}.shake_hands(must(TlsClient::pinned_to(identity.chain[0])), "theirs.test"));
  EXPECT_THAT(
      Peer{*rig}.shake_hands(must(TlsClient::pinned_to(self_signed("ours.test").chain[0])), "ours.test"),
      FailsWith(Code::kUnauthenticated, "not trusted"));
}

TEST_F(Tls, PlainHttpIsToldToUseHttps) {
  start();
  EXPECT_THAT(Peer(*rig, kGet).read_to_end(), AllOf(StartsWith("HTTP/1.1 400"), HasSubstr("use https://")));
}

TEST_F(Tls, AClientIsToldOfAServerThatHasNone) {
  Rig plain{{.handle = handle}};
  EXPECT_THAT(Peer{plain}.shake_hands(trusting, "ours.test"),
              FailsWith(Code::kUnavailable, "does not speak TLS"));
}

TEST_F(Tls, AHandshakeHasAsLongAsAHead) {
  start({.header_time = 30s});
  Peer silent{*rig};
  Peer slow{*rig, "\x16\x03\x01"};
  rig->advance(29s);
  slow.send("\x01");
  EXPECT_TRUE(silent.hears_nothing() && slow.hears_nothing());
  rig->advance(1s);
  EXPECT_EQ(silent.read_to_end(), "");
  EXPECT_EQ(slow.read_to_end(), "");
}

TEST_F(Tls, AHandshakeCountsUnderTheLimitAndMakesRoomForAnother) {
  start({.connections = 1});
  Peer slow{*rig, "\x16"};
  const Peer busy = secure_peer("GET /wait HTTP/1.1\r\nHost: h\r\n\r\n");
  EXPECT_EQ(slow.read_to_end(), "");
  EXPECT_THAT(secure_peer(kGet).read_to_end(), StartsWith("HTTP/1.1 503"));
}

TEST_F(Tls, ABodyThatEndsWithTheConnectionEndsCleanlyOnlyIfItIsWhole) {
  start();
  EXPECT_THAT(secure_peer("GET /stream HTTP/1.0\r\n\r\n").read_to_end(), EndsWith("\r\n\r\nabc"));
  EXPECT_ANY_THROW(secure_peer("GET /broken HTTP/1.0\r\n\r\n").read_to_end());
}

TEST_F(Tls, AnEndWithoutThePeersWordIsAnError) {
  start();
  Peer peer = secure_peer(kGet);
  peer.read_until("\r\n\r\n");
  rig->loop.run(rig->server->stop());
  EXPECT_THAT(peer.read(), FailsWith(Code::kUnavailable, "cut short"));
}

TEST_F(Tls, ARecordThatIsDamagedEndsOnlyItsConnection) {
  start();
  Peer peer = secure_peer("");
  peer.send_below_tls(std::string{"\x17\x03\x03\x00\x20", 5} + std::string(0x20, 'x'));
  EXPECT_FALSE(peer.read());
  EXPECT_THAT(secure_peer(kGet).read_until("\r\n\r\n"), StartsWith("HTTP/1.1 200"));
}

TEST(TlsServer, RefusesAKeyThatIsNotTheCertificates) {
  Identity mixed{.chain = self_signed("a.test").chain, .key = PrivateKey::random()};
  EXPECT_THAT(TlsServer::make([&](std::string_view) { return mixed; }),
              FailsWith(Code::kInvalid, "cannot be used"));
}

}  // namespace
}  // namespace airlock::http
