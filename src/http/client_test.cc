#include "http/client.h"

#include "base/crypto.h"
#include "base/defer.h"
#include "http/test_rig.h"

namespace airlock::http {
namespace {

using Message = WebSocket::Message;
constexpr size_t kMessageLimit = 200 * kKiB;

// The peer of a client on a Unix socket, with its replies written in advance.
struct HttpClient : ::testing::Test {
  Client client_that_gets(std::string_view replies) {
    auto [ours, theirs] = must(make_socket_pair(SOCK_STREAM));
    server = std::move(theirs);
    must(write_all(server, replies));
    return {clock, make_stream(loop.executor(), std::move(ours)), "localhost", 100ms};
  }

  Loop loop;
  SystemClock clock;
  Fd server;
};

TEST_F(HttpClient, KeepsItsConnectionUntilTheServerSaysOtherwise) {
  Client client = client_that_gets(
      "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 204 \r\n\r\n"
      "HTTP/1.1 200 OK\r\nContent-Length: 7\r\n\r\n"
      "HTTP/1.1 400 Bad\r\nContent-Length: 2\r\nConnection: close\r\n\r\nno");
  EXPECT_EQ(must(loop.run(client.fetch({.method = "PUT", .target = "/a", .body = "{}"}, 9))).status, 204);
  EXPECT_EQ(must(loop.run(client.fetch({.method = "HEAD", .target = "/b"}, 9))).body, "");
  EXPECT_EQ(must(loop.run(client.fetch({.target = "/c"}, 9))).body, "no");
  EXPECT_FALSE(client.reusable());

  std::string sent(kKiB, '\0');
  sent.resize(must(read_some(server, sent)));
  EXPECT_TRUE(sent.starts_with("PUT /a HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\n\r\n{}HEAD /b"));
}

TEST_F(HttpClient, ReadsABodyThatEndsWithTheConnection) {
  Client client = client_that_gets("HTTP/1.0 200 OK\r\n\r\nall");
  ::shutdown(server.get(), SHUT_WR);
  EXPECT_EQ(must(loop.run(client.fetch({.target = "/"}, 9))).body, "all");
}

TEST_F(HttpClient, BoundsWhatAServerCanCostIt) {
  const auto fetch = [&](const std::string& reply) {
    Client client = client_that_gets(reply);
    return loop.run(client.fetch({.target = "/"}, 9));
  };
  EXPECT_THAT(fetch(""), FailsWith(Code::kTimeout, "reply"));
  EXPECT_THAT(fetch("HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n."), FailsWith(Code::kTimeout, "body"));
  EXPECT_THAT(fetch("HTTP/1.1 200 OK\r\nContent-Length: 10\r\n\r\n"), FailsWith(Code::kTooLarge, "9 bytes"));
  EXPECT_THAT(fetch("HTTP/1.1 200 OK\r\nA: " + std::string(70'000, 'a')),
              FailsWith(Code::kTooLarge, "headers"));
  EXPECT_THAT(fetch("SSH-2.0-OpenSSH\r\n"), FailsWith(Code::kUnavailable, "malformed"));
}

TEST_F(HttpClient, SendsNothingThatCouldSplitARequest) {
  Client client = client_that_gets("");
  EXPECT_THAT(loop.run(client.send({.target = "/a HTTP/1.1\r\n"})), FailsWith(Code::kInvalid, "escaped"));
  EXPECT_THAT(loop.run(client.send({.target = "/", .headers = {{"A", "\n"}}})),
              FailsWith(Code::kInvalid, "control"));
  EXPECT_TRUE(client.reusable());
}

Task<Result<>> count_or_refuse(Exchange& exchange) {
  if (exchange.request().path == "/refuse") co_return co_await exchange.reply({.status = 403});
  for (size_t total = 0;;) {
    CO_TRY(const std::string_view piece, co_await exchange.read_piece());
    if (piece.empty()) co_return co_await exchange.reply({.body = std::to_string(total)});
    total += piece.size();
  }
}

struct Pieces {
  Task<Result<std::string_view>> operator()() { co_return left-- > 0 ? std::string_view{piece} : ""; }

  int64_t left;
  std::string piece = std::string(100'000, 'x');
};

TEST(HttpUpload, StreamsWithALengthOrInChunks) {
  Rig rig{{.handle = count_or_refuse}};
  for (const auto length : {std::optional<uint64_t>{5'000'000}, std::optional<uint64_t>{}}) {
    Client client = rig.client();
    must(rig.run(client.upload({.method = "PUT", .target = "/"}, length, Pieces{.left = 50})));
    EXPECT_EQ(must(rig.run(client.read_body(99))), "5000000");
  }
  Client client = rig.client();
  EXPECT_THAT(rig.run(client.upload({.method = "PUT", .target = "/"}, 100'001, Pieces{.left = 1})),
              FailsWith(Code::kInvalid, "promised"));
}

TEST(HttpUpload, EndsAtAnEarlyReply) {
  Rig rig{{.handle = count_or_refuse}};
  Client client = rig.client();
  const auto reply =
      rig.run(client.upload({.method = "PUT", .target = "/refuse"}, {}, Pieces{.left = INT64_MAX}));
  EXPECT_EQ(must(reply).status, 403);
  EXPECT_FALSE(client.reusable());
}

Task<Result<>> say_and_return(size_t bytes, Exchange& exchange) {
  CO_TRY(WebSocket* const socket, co_await exchange.upgrade("", kMessageLimit));
  co_return co_await socket->send({.data = std::string(bytes, 'x')});
}

struct WebSockets : ::testing::Test {
  // Echoes, but for a few words that it obeys.
  Task<Result<>> handle(Exchange& exchange) {
    running = true;
    const Defer ended{[this] { running = false; }};
    const bool offered = exchange.request().headers.lists("Sec-WebSocket-Protocol", "echo");
    const auto upgraded = co_await exchange.upgrade(offered ? "echo" : "", kMessageLimit);
    if (!upgraded || exchange.request().path == "/deaf") {
      if (upgraded) co_await Notifier{}.wait();
      co_return co_await exchange.reply({.status = 400, .body = upgraded.error().message});
    }
    WebSocket& socket = **upgraded;
    for (;;) {
      CO_TRY(auto message, co_await socket.receive());
      if (!message) close_code = socket.close_code();
      if (!message || message->data == "return") co_return Result<>{};
      if (message->data == "fail") co_return fail(Code::kInternal, "asked to");
      if (message->data == "refuse") co_await socket.close(kClosePolicy, "x" + std::string(200, '\xFF'));
      CO_TRY(co_await socket.send(*std::move(message)));
    }
  }

  Client::Upgrade open(std::string path = "/", Headers headers = {}) {
    Client client = rig.client();
    return must(rig.run(client.upgrade(std::move(path), std::move(headers), kMiB)));
  }

  bool running = false;
  uint16_t close_code = 0;
  Rig rig{{.handle = std::bind_front(&WebSockets::handle, this)}};
};

TEST_F(WebSockets, CarryMessagesUpToTheLimitAndCloseWith1009PastIt) {
  const auto [response, socket] = open("/", {{"Sec-WebSocket-Protocol", "other, echo"}});
  EXPECT_EQ(response.headers.get("sec-websocket-protocol"), "echo");
  for (const Message& message :
       {Message{.data = "é"}, Message{}, Message{random_bytes(kMessageLimit), true}}) {
    must(rig.run(socket->send(message)));
    EXPECT_TRUE(must(rig.run(socket->receive())) == message);
  }
  must(rig.run(socket->send({.data = std::string(kMessageLimit + 1, 'x')})));
  EXPECT_FALSE(must(rig.run(socket->receive())));
  EXPECT_EQ(socket->close_code(), 1009);
}

TEST_F(WebSockets, CloseWithACodeThatSaysHowTheHandlerEnded) {
  for (const auto& [word, code] : {std::pair{"return", 1000}, {"fail", 1011}, {"refuse", 1008}}) {
    const auto socket = open().socket;
    must(rig.run(socket->send({.data = word})));
    EXPECT_FALSE(must(rig.run(socket->receive())));
    EXPECT_EQ(socket->close_code(), code);
  }
  rig.loop.run(open().socket->close(4000, "bye"));
  rig.run_until([&] { return close_code == 4000; });
}

TEST(WebSocketClose, WaitsBrieflyForAnAnswerButLongForASlowReader) {
  for (const size_t unread : {size_t{1}, kMiB}) {
    Rig rig{{.handle = std::bind_front(say_and_return, unread)}, {.connections = 1}};
    const auto socket = must(rig.run(rig.client().upgrade("/", {}, kMiB))).socket;
    const auto has_room = [&] {
      rig.loop.run(rig.real_clock.sleep(10ms));  // The kernel delays its acknowledgements.
      rig.advance(kCloseAnswerTime);
      return Peer(rig, "bad\r\n\r\n").read_until("\r\n").starts_with("HTTP/1.1 400");
    };
    int rounds = 0;
    while (rounds < 20 && !has_room()) ++rounds;
    EXPECT_EQ(rounds < 20, unread == 1);
    EXPECT_EQ(must(rig.run(socket->receive()))->data.size(), unread);
  }
}

TEST_F(WebSockets, LoseNothingWhenAReceiveIsCancelled) {
  const auto socket = open().socket;
  EXPECT_FALSE(rig.loop.run(with_deadline(rig.real_clock, 1ms, "receive", socket->receive())));
  rig.advance(Limits{}.keep_alive_interval);
  must(rig.run(socket->send({.data = "later"})));
  EXPECT_EQ(must(rig.run(socket->receive()))->data, "later");
}

TEST_F(WebSockets, CancelAHandlerThatIsNotReadingOnceItsClientHasGone) {
  open("/deaf");
  ASSERT_TRUE(running);
  rig.run_until([&] {
    rig.clock.advance(Limits{}.keep_alive_interval);
    return !running;
  });
}

TEST_F(WebSockets, LeaveTheReplyToABadHandshakeToTheHandler) {
  const auto [response, socket] = open("/", {{"Sec-WebSocket-Version", "8"}});
  EXPECT_EQ(socket, nullptr);
  EXPECT_EQ(response.status, 400);
  EXPECT_THAT(response.body, ::testing::HasSubstr("version 13"));
}

}  // namespace
}  // namespace airlock::http
