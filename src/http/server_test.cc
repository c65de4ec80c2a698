#include "http/server.h"

#include <sys/resource.h>

#include "base/crypto.h"
#include "base/defer.h"
#include "http/test_rig.h"

namespace airlock::http {
namespace {

using ::testing::AllOf;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

constexpr size_t kBodyLimit = 8 * kMiB;

std::string head(std::string_view method, std::string_view path, std::string_view more = "") {
  return fmt::format("{} {} HTTP/1.1\r\nHost: h\r\n{}\r\n", method, path, more);
}

// Each path is one way for a handler to behave.
struct Site {
  Task<Result<>> handle(Exchange& exchange) {
    ++running;
    const Defer count{[this] { --running; }};
    const std::string& path = exchange.request().path;
    if (path == "/echo") {
      const auto body = co_await exchange.read_body(kBodyLimit);
      if (!body) last_error = body.error();
      co_return co_await exchange.reply({.status = body ? 200 : 413, .body = body.value_or("")});
    }
    if (path == "/inject") co_return co_await exchange.reply({.headers = {{"Name", "a\r\nEvil: 1"}}});
    if (path == "/throw") throw std::runtime_error{"a secret"};
    if (path == "/events") {
      CO_TRY(co_await exchange.start_events(200, {}));
      CO_TRY(co_await exchange.send_event({.name = "n", .data = "d"}));
    }
    if (path == "/wait" && exchange.body_length() != 0) CO_TRY(co_await exchange.read_body(kBodyLimit));
    if (path == "/events" || path == "/wait") {
      co_await release.wait();
      if (exchange.replied()) co_return Result<>{};
    }
    if (path == "/stream" || path == "/broken" || path == "/short") {
      CO_TRY(co_await exchange.start_body(200, {}, path == "/short" ? std::optional{9} : std::nullopt));
      CO_TRY(co_await exchange.write("abc"));
      co_return path == "/broken" ? Result<>{fail(Code::kInternal, "broken")} : Result<>{};
    }
    if (path.starts_with("/flood")) {
      CO_TRY(co_await (path == "/flood" ? exchange.start_body(200, {}, {}) : exchange.start_events(200, {})));
      for (const std::string piece(256 * kKiB, 'x');; flooded += piece.size()) {
        CO_TRY(co_await exchange.write(piece));
      }
    }
    co_return co_await exchange.reply({.headers = {{"Content-Length", "99"}}, .body = "hello"});
  }

  Service service() { return {.handle = std::bind_front(&Site::handle, this)}; }

  int running = 0;
  size_t flooded = 0;
  Notifier release;
  Error last_error;
};

struct HttpServer : ::testing::Test {
  Site site;
  Limits limits;
  Rig rig{site.service(), limits};
};

TEST_F(HttpServer, AnswersPipelinedRequestsInOrderOnOneConnection) {
  Peer peer{rig, head("POST", "/echo", "Content-Length: 3\r\n") + "one" + head("GET", "/stream") +
                     head("HEAD", "/") + head("HEAD", "/flood") + head("PUT", "/", "Content-Length: 2\r\n") +
                     "{}" + head("GET", "/", "Connection: close\r\n")};
  EXPECT_EQ(peer.read_to_end(),
            "HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\none"
            "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n3\r\nabc\r\n0\r\n\r\n"
            "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\n"
            "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
            "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello"
            "HTTP/1.1 200 OK\r\nContent-Length: 5\r\nConnection: close\r\n\r\nhello");
}

TEST_F(HttpServer, ReadsAChunkedRequestThatArrivesAByteAtATime) {
  Peer peer{rig};
  for (const char byte : head("POST", "/echo", "Transfer-Encoding: chunked\r\n") +
                             "2;x=y\r\nab\r\n1\r\nc\r\n0\r\nT: 1\r\n\r\n" +
                             head("POST", "/echo", "Transfer-Encoding: chunked\r\nConnection: close\r\n") +
                             "0\r\n\r\n") {
    peer.send({&byte, 1});
  }
  EXPECT_THAT(peer.read_to_end(), HasSubstr("\r\n\r\nabcHTTP/1.1 200 OK\r\nContent-Length: 0\r\n"));
}

TEST_F(HttpServer, RefusesMalformedRequestsAndAmbiguousFraming) {
  for (const std::string& request : {
           std::string{"nonsense\r\n\r\n"},
           std::string{"GET / HTTP/1.1\nHost: h\n\n"},
           std::string{"GET / HTTP/1.1\r\n\r\n"},
           std::string{"POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n"},
           head("GET", "/", "Host: other\r\n"),
           head("GET", "/%zz"),
           head("GET", "/", "Name : value\r\n"),
           head("POST", "/", "Content-Length: 1\r\nContent-Length: 2\r\n"),
           head("POST", "/", "Content-Length: -1\r\n"),
           head("POST", "/", "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n"),
           head("POST", "/", "Transfer-Encoding: gzip\r\nContent-Length: 1\r\n"),
           head("POST", "/", "Transfer-Encoding: gzip\r\nTransfer-Encoding: chunked\r\n"),
           head("POST", "/", "Transfer-Encoding: chunked\r\nTransfer-Encoding: gzip\r\n"),
           head("POST", "/", "Transfer-Encoding: chunked, gzip\r\n"),
       }) {
    EXPECT_THAT(Peer(rig, request).read_until("\r\n\r\n"),
                AllOf(StartsWith("HTTP/1.1 400 "), HasSubstr("Connection: close")))
        << request;
  }
}

TEST(HttpRefusal, IsShapedByTheService) {
  Rig rig{{.refuse = [](int status, const Error& error) {
    return Response{.status = status, .body = "<" + error.message + ">"};
  }}};
  EXPECT_THAT(Peer(rig, head("GET", "/", "Expect: more\r\n")).read_to_end(),
              AllOf(StartsWith("HTTP/1.1 417 "), EndsWith("<the only Expect is 100-continue>")));
}

TEST_F(HttpServer, TakesHeadersUpToTheLimitAndNotAByteMore) {
  for (const size_t extra : {0, 1}) {
    std::string lines;
    while (lines.size() < 60 * kKiB) lines += "Name: " + std::string(kKiB, 'v') + "\r\n";
    const size_t room = limits.header_bytes - head("GET", "/", lines + "P: \r\n").size();
    const std::string request = head("GET", "/", lines + "P: " + std::string(room + extra, 'p') + "\r\n");
    EXPECT_THAT(Peer(rig, request).read_until("\r\n"), StartsWith(extra ? "HTTP/1.1 431" : "HTTP/1.1 200"));
  }
}

TEST_F(HttpServer, CountsHeadersSegmentsAndQueryPairs) {
  const auto times = [](size_t count, std::string_view piece) {
    std::string text;
    while (count-- > 0) text += piece;
    return text;
  };
  for (const size_t extra : {0, 1}) {
    for (const std::string& request :
         {head("GET", "/", times(99 + extra, "a:\r\n")), head("GET", times(32 + extra, "/")),
          head("GET", "/?a" + times(255 + extra, "&a"))}) {
      EXPECT_THAT(Peer(rig, request).read_until("\r\n"), StartsWith(extra ? "HTTP/1.1 431" : "HTTP/1.1 200"));
    }
  }
}

TEST_F(HttpServer, BoundsAChunksSizeLine) {
  Peer peer{rig, head("POST", "/echo", "Transfer-Encoding: chunked\r\n") + "1;" + std::string(kMiB, 'x')};
  peer.read_until("\r\n\r\n");
  EXPECT_THAT(site.last_error.message, HasSubstr("too long"));
}

TEST_F(HttpServer, TakesABodyUpToTheLimitAndNotAByteMore) {
  const std::string body = random_bytes(kBodyLimit);
  Client client = rig.client();
  EXPECT_TRUE(must(rig.run(client.fetch({.method = "PUT", .target = "/echo", .body = body}, kGiB))).body ==
              body);

  Peer chunked{rig, head("PUT", "/echo", "Transfer-Encoding: chunked\r\n") +
                        fmt::format("{:x}\r\n{}x\r\n0\r\n\r\n", kBodyLimit + 1, body)};
  EXPECT_THAT(chunked.read_until("\r\n"), StartsWith("HTTP/1.1 413"));
}

TEST_F(HttpServer, NeverTakesABodyThatWasCutShortForAWholeOne) {
  Peer peer{rig, head("PUT", "/echo", "Content-Length: 4\r\n") + "abc"};
  peer.stop_sending();
  peer.read_to_end();
  EXPECT_THAT(site.last_error.message, HasSubstr("cut short"));
}

TEST_F(HttpServer, AsksForABodyOnlyWhenItWillReadIt) {
  Peer small{rig, head("PUT", "/echo", "Expect: 100-continue\r\nContent-Length: 2\r\n")};
  EXPECT_EQ(small.read_until("\r\n\r\n"), "HTTP/1.1 100 Continue\r\n\r\n");
  small.send("ok");
  EXPECT_THAT(small.read_until("ok"), HasSubstr("200 OK"));

  Peer large{rig, head("PUT", "/echo", "Expect: 100-continue\r\nContent-Length: 999999999\r\n")};
  EXPECT_THAT(large.read_until("\r\n"), StartsWith("HTTP/1.1 413"));
}

TEST_F(HttpServer, GetsAnEarlyReplyToAClientThatSendsItsWholeBodyFirst) {
  Peer peer{rig, head("PUT", "/echo", "Content-Length: 33554432\r\n") + std::string(32 * kMiB, 'x')};
  EXPECT_THAT(peer.read_to_end(), StartsWith("HTTP/1.1 413"));
}

TEST_F(HttpServer, NeverWritesAHeaderWithALineBreakNorTheTextOfAFault) {
  EXPECT_THAT(Peer(rig, head("GET", "/inject")).read_until("\r\n\r\n"),
              AllOf(StartsWith("HTTP/1.1 500"), Not(HasSubstr("Evil"))));
  EXPECT_THAT(Peer(rig, head("GET", "/throw")).read_to_end(),
              AllOf(StartsWith("HTTP/1.1 500"), Not(HasSubstr("secret"))));
}

TEST_F(HttpServer, LeavesAFailedStreamVisiblyBroken) {
  for (const char* path : {"/broken", "/short"}) {
    Client client = rig.client();
    EXPECT_THAT(rig.run(client.fetch({.target = path}, 100)),
                FailsWith(Code::kUnavailable, "before the reply"));
  }
  EXPECT_THAT(Peer(rig, "GET /stream HTTP/1.0\r\n\r\n").read_to_end(), EndsWith("close\r\n\r\nabc"));
  EXPECT_ANY_THROW(Peer(rig, "GET /broken HTTP/1.0\r\n\r\n").read_to_end());
}

TEST_F(HttpServer, KeepsAnEventStreamAliveAndEndsItCleanly) {
  Peer peer{rig, head("GET", "/events")};
  EXPECT_THAT(peer.read_until("d\n\n\r\n"), HasSubstr("Content-Type: text/event-stream"));
  rig.advance(limits.keep_alive_interval);
  EXPECT_THAT(peer.read_until("alive\n\n\r\n"), HasSubstr("\r\n: keep-alive\n\n"));
  site.release.notify_all();
  EXPECT_THAT(peer.read_until("\r\n0\r\n\r\n"), EndsWith("\r\n0\r\n\r\n"));
}

TEST_F(HttpServer, CancelsASilentStreamWhenItsClientLeavesAndAHandlerThatIsAtWorkAfterAGrace) {
  Peer working{rig, head("GET", "/wait")};
  Peer streaming{rig, head("GET", "/events")};
  streaming.read_until("data: d");
  ASSERT_EQ(site.running, 2);
  working.hang_up();
  streaming.hang_up();
  rig.run_until([&] { return site.running < 2; });
  rig.advance(limits.hang_up_grace - 1s);
  EXPECT_EQ(site.running, 1);
  rig.advance(1s);
  EXPECT_EQ(site.running, 0);
}

TEST_F(HttpServer, WatchesForAHangUpOnceTheBodyIsReadAndKeepsWhatIsPipelined) {
  const std::string request = head("PUT", "/wait", "Content-Length: 2\r\n") + "{}";
  Peer staying{rig, request};
  Peer leaving{rig, request};
  rig.advance(limits.hang_up_grace);
  staying.send(head("GET", "/stream"));
  leaving.hang_up();
  rig.loop.settle();
  EXPECT_EQ(site.running, 1);
  site.release.notify_all();
  EXPECT_THAT(staying.read_until("abc"), HasSubstr("helloHTTP/1.1 200"));
}

TEST_F(HttpServer, AnswersAClientThatOnlyStoppedSendingWithinTheGrace) {
  Peer peer{rig, head("GET", "/wait")};
  peer.stop_sending();
  rig.advance(limits.hang_up_grace - 1s);
  site.release.notify_all();
  EXPECT_THAT(peer.read_to_end(), EndsWith("hello"));
}

TEST_F(HttpServer, GivesHeadersTheirTimeAndNoMoreHoweverTheyTrickle) {
  Peer peer{rig, "GET / HTTP/1.1\r\n"};
  rig.advance(limits.header_time - 1s);
  peer.send("Host: h\r\n");
  EXPECT_TRUE(peer.hears_nothing());
  rig.advance(1s);
  EXPECT_THAT(peer.read_to_end(), StartsWith("HTTP/1.1 408"));
}

TEST_F(HttpServer, ClosesAnIdleConnectionAtTheDeadlineAndNotBefore) {
  Peer peer{rig, head("GET", "/")};
  peer.read_until("hello");
  rig.advance(limits.idle_time - 1s);
  EXPECT_TRUE(peer.hears_nothing());
  rig.advance(1s);
  EXPECT_THAT(peer.read_to_end(), EndsWith("hello"));
}

TEST_F(HttpServer, CutsAnUploadThatStallsButNotOneThatCrawls) {
  Peer peer{rig, head("PUT", "/echo", "Content-Length: 100\r\n")};
  for (int i = 0; i < 5; ++i) {
    rig.advance(limits.stall_time - 1s);
    peer.send("x");
  }
  EXPECT_EQ(site.running, 1);
  rig.advance(limits.stall_time);
  EXPECT_EQ(site.last_error.code, Code::kTimeout);
}

TEST_F(HttpServer, CutsADownloadThatStallsButNotOneThatCrawls) {
  Peer peer{rig, head("GET", "/flood")};
  for (int i = 0; i < 5; ++i) {
    for (peer.received.clear(); peer.received.size() < 256 * kKiB;) ASSERT_GT(must(peer.read()), 0);
    rig.advance(limits.stall_time);
    ASSERT_EQ(site.running, 1);
  }
  rig.run_until([&] {
    rig.clock.advance(limits.stall_time);
    return site.running == 0;
  });
}

TEST_F(HttpServer, WaitsMuchLongerForAReaderOfEventsAndHoldsTheWriterBack) {
  const Peer peer{rig, head("GET", "/flood-events")};
  for (int i = 0; i < 10; ++i) rig.advance(limits.stall_time);
  EXPECT_EQ(site.running, 1);
  EXPECT_LT(site.flooded, 128 * kMiB);
  rig.run_until([&] {
    rig.clock.advance(limits.stream_stall_time);
    return site.running == 0;
  });
}

TEST(HttpConnections, PastTheLimitGetA503WhileAllAreBusy) {
  Site site;
  Rig rig{site.service(), {.connections = 2}};
  Peer first{rig, head("GET", "/events")};
  const Peer second{rig, head("GET", "/wait")};
  ASSERT_EQ(site.running, 2);
  EXPECT_THAT(Peer(rig, head("GET", "/")).read_until("\r\n\r\n"),
              AllOf(StartsWith("HTTP/1.1 503"), HasSubstr("Retry-After: 1")));
  first.hang_up();
  rig.loop.settle();
  EXPECT_THAT(Peer(rig, head("GET", "/")).read_until("\r\n"), StartsWith("HTTP/1.1 200"));
}

TEST(HttpConnections, AtTheLimitTheLongestIdleOneMakesRoom) {
  for (const std::string& start : {std::string{}, std::string{"GET / HT"}, head("GET", "/"),
                                   head("PUT", "/", "Content-Length: 9\r\n"), std::string{"bad\r\n\r\n"}}) {
    Site site;
    Rig rig{site.service(), {.connections = 3}};
    const Peer busy{rig, head("GET", "/wait")};
    rig.advance(1s);
    Peer oldest{rig, start};
    rig.advance(1s);
    const Peer newer{rig};
    ASSERT_THAT(Peer(rig, head("GET", "/")).read_until("\r\n"), StartsWith("HTTP/1.1 200")) << start;
    oldest.read_to_end();
    EXPECT_TRUE(newer.hears_nothing());
    EXPECT_EQ(site.running, 1);
  }
}

TEST_F(HttpServer, RestsWhileItHasNoDescriptorsAndThenGoesOn) {
  Peer first{rig};
  rlimit usual{};
  ASSERT_EQ(::getrlimit(RLIMIT_NOFILE, &usual), 0);
  const rlimit none{.rlim_cur = 0, .rlim_max = usual.rlim_max};
  const Fd socket = must(Loop{}.run(dial(rig.address)));  // On another loop, so that it waits to be accepted.
  must(write_all(socket, head("GET", "/wait")));
  ASSERT_EQ(::setrlimit(RLIMIT_NOFILE, &none), 0);
  rig.loop.settle();  // Would never return if the server spun.
  ASSERT_EQ(::setrlimit(RLIMIT_NOFILE, &usual), 0);
  EXPECT_EQ(site.running, 0);
  rig.advance(1s);
  EXPECT_EQ(site.running, 1);
}

TEST_F(HttpServer, StopsByCancellingItsHandlersAndClosingThePort) {
  Peer working{rig, head("GET", "/wait")};
  Peer streaming{rig, head("GET", "/events")};
  streaming.read_until("data: d");
  rig.loop.run(rig.server->stop());
  EXPECT_EQ(site.running, 0);
  EXPECT_THAT(streaming.read_to_end(), Not(EndsWith("0\r\n\r\n")));
  EXPECT_THAT(rig.run(dial(rig.address)), FailsWith(Code::kUnavailable, "refused"));
}

TEST_F(HttpServer, GivesHandlersAGraceWhenItStops) {
  Peer quick{rig, head("GET", "/wait")};
  TaskGroup stopping{rig.loop.executor()};
  stopping.spawn(rig.server->stop(2s));
  rig.advance(1s);
  site.release.notify_all();
  EXPECT_THAT(quick.read_to_end(), EndsWith("hello"));
  rig.loop.run(stopping.join());
}

TEST(Listen, SaysWhatIsWrongWithAnAddress) {
  const Listener taken = must(listen("localhost:0"));
  EXPECT_TRUE(taken.loopback);
  EXPECT_THAT(listen(taken.address.text()), FailsWith(Code::kConflict, "another program"));
  EXPECT_THAT(listen("8080"), FailsWith(Code::kInvalid, "HOST:PORT"));
  EXPECT_THAT(listen("::1:80"), FailsWith(Code::kInvalid, "[::1]:8080"));
  EXPECT_THAT(listen("127.0.0.1:65536"), FailsWith(Code::kInvalid, "0 to 65535"));
}

TEST(Listen, GivesLocalClientsALoopbackUrlForAWildcard) {
  EXPECT_EQ((Listener{.address = {.host = "0.0.0.0", .port = 1}}.local_address().text()), "127.0.0.1:1");
  EXPECT_EQ((Listener{.address = {.host = "::", .port = 1}}.local_address().text()), "[::1]:1");
}

}  // namespace
}  // namespace airlock::http
