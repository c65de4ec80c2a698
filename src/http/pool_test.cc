// A proxy with a pool, in front of a real server.
#include "http/pool.h"

#include "base/defer.h"
#include "http/proxy.h"
#include "http/test_rig.h"

namespace airlock::http {
namespace {

using testing::ElementsAre;
using testing::StartsWith;

struct Pooling : testing::Test {
  Pooling() {
    start_origin();
    sweeper.spawn(pool.close_unused());
  }

  void TearDown() override {
    rig.loop.run(rig.server->stop());
    rig.loop.run(sweeper.cancel_and_join());
    stop_origin();
  }

  void start_origin() {
    Listener listener = must(listen(address.text()));
    address = listener.address;
    origin.emplace(rig.loop.executor(), rig.real_clock, std::move(listener.socket),
                   Service{.handle = std::bind_front(&Pooling::answer, this)});
  }
  void stop_origin() { rig.loop.run(origin->stop()); }

  Task<Result<>> answer(Exchange& exchange) {
    const std::string& path = exchange.request().path;
    if (path == Pool::kPingPath) {
      ++pings;
      if (!ping_status) co_await Notifier{}.wait();
      co_return co_await exchange.reply({.status = *ping_status});
    }
    heard.push_back(path);
    if (path == "/never") co_await Notifier{}.wait();
    if (path == "/early") co_return co_await exchange.reply({.status = 403, .body = "no"});
    CO_TRY(const std::string body, co_await exchange.read_body(kMiB));
    if (path == "/whole") co_return co_await exchange.reply({.body = "whole " + body});
    CO_TRY(co_await exchange.start_body(200, {}, std::nullopt));
    CO_TRY(co_await exchange.write("piece " + body));
    if (path == "/endless") co_await Notifier{}.wait();
    co_return Result<>{};
  }

  Task<Result<std::unique_ptr<Stream>>> open(std::string /*name*/) {
    ++dials;
    CO_TRY(Fd socket, co_await dial(address));
    co_return make_stream(rig.loop.executor(), std::move(socket));
  }

  Task<Result<>> pass_on(Exchange& exchange) {
    ++passing;
    const Defer ended{[this] { --passing; }};
    CO_TRY(Pool::Line line, co_await pool.take("origin"));
    const auto keep = [](Headers&) {};
    const Forwarding forwarding{
        .target = exchange.request().target, .edit_request = keep, .edit_reply = keep};
    const Result<> outcome = co_await forward(exchange, pool, std::move(line), forwarding);
    if (outcome || exchange.replied()) co_return outcome;
    co_return co_await exchange.reply({.status = 502});
  }

  void wait_until_passed() {
    rig.run_until([this] { return passing == 0; });
  }

  std::string fetch(ClientRequest request = {.target = "/whole"}) {
    Client client = rig.client();
    const Response reply = must(rig.run(client.fetch(std::move(request), kMiB)));
    wait_until_passed();
    return reply.body;
  }

  Endpoint address{"127.0.0.1", 0};
  std::optional<int> ping_status = 204;  // Nothing is silence.
  std::vector<std::string> heard;
  int pings = 0;
  int dials = 0;
  int passing = 0;
  Rig rig{{.handle = std::bind_front(&Pooling::pass_on, this)}};
  std::optional<Server> origin;
  Pool pool{rig.clock, std::bind_front(&Pooling::open, this)};
  TaskGroup sweeper{rig.loop.executor()};
};

TEST_F(Pooling, RequestsInTurnShareAConnectionAndGetTheirOwnReplies) {
  EXPECT_EQ(fetch(), "whole ");
  EXPECT_EQ(fetch({.method = "POST", .target = "/whole", .body = "one"}), "whole one");
  EXPECT_EQ(fetch({.method = "HEAD", .target = "/whole"}), "");
  EXPECT_EQ(fetch({.method = "PUT", .target = "/pieces", .body = "two"}), "piece two");
  Peer chunked{rig,
               "POST /whole HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n1\r\n3\r\n0\r\n\r\n"};
  EXPECT_THAT(chunked.read_until("whole 3"), StartsWith("HTTP/1.1 200"));
  wait_until_passed();
  EXPECT_EQ(fetch(), "whole ");
  EXPECT_EQ(dials, 1);
}

TEST_F(Pooling, ARequestGoesOnANewConnectionIfTheServerHasClosedOrDeclinesTheOld) {
  fetch();
  stop_origin();
  start_origin();
  EXPECT_EQ(fetch({.method = "POST", .target = "/pieces", .body = "once"}), "piece once");
  ping_status = 404;
  fetch();
  EXPECT_THAT(heard, ElementsAre("/whole", "/pieces", "/whole"));
  EXPECT_EQ(dials, 3);
}

TEST_F(Pooling, ASilentServerGetsNoRequestAndCostsOneWait) {
  std::array lines{must(rig.run(pool.take("origin"))), must(rig.run(pool.take("origin")))};
  for (Pool::Line& line : lines) pool.keep(std::move(line));
  ping_status.reset();
  Peer client{rig, "GET /whole HTTP/1.1\r\nHost: a\r\n\r\n"};
  rig.run_until([this] { return pings == 1; });
  rig.advance(Pool::kTimeToPing - 1ms);
  EXPECT_EQ(dials, 2);
  EXPECT_TRUE(heard.empty());
  rig.advance(1ms);
  EXPECT_THAT(client.read_until("whole"), StartsWith("HTTP/1.1 200"));
  wait_until_passed();

  ping_status = 204;
  for (int count = 0; count < 2; ++count) must(rig.run(pool.take("origin")));
  EXPECT_EQ(dials, 4);  // The other old one has gone too.
}

TEST_F(Pooling, ARequestWhoseConnectionBreaksIsNotSentAgain) {
  fetch();
  Peer client{rig, "GET /never HTTP/1.1\r\nHost: a\r\n\r\n"};
  rig.run_until([this] { return heard.size() == 2; });
  stop_origin();
  start_origin();
  EXPECT_THAT(client.read_until("\r\n"), StartsWith("HTTP/1.1 502"));
  EXPECT_THAT(heard, ElementsAre("/whole", "/never"));
  EXPECT_EQ(dials, 1);
}

TEST_F(Pooling, AConnectionInTheMiddleOfEitherMessageIsNotKept) {
  for (const auto& [request, reply] :
       {std::pair{"GET /endless HTTP/1.1\r\nHost: a\r\n\r\n", "piece"},
        std::pair{"POST /early HTTP/1.1\r\nHost: a\r\nContent-Length: 999\r\n\r\npart", "no"}}) {
    Peer client{rig, request};
    client.read_until(reply);
    client.hang_up();
    wait_until_passed();
  }
  EXPECT_EQ(fetch(), "whole ");
  EXPECT_EQ(dials, 3);
}

TEST_F(Pooling, AConnectionIsClosedOnceItHasBeenIdleTooLong) {
  Pool::Line line = must(rig.run(pool.take("origin")));
  const std::weak_ptr<Connection> connection = line.connection;
  pool.keep(std::move(line));
  rig.advance(Pool::kLongestIdle - 1s);
  fetch();
  rig.advance(Pool::kLongestIdle - 1s);
  EXPECT_FALSE(connection.expired());
  rig.advance(1s);
  EXPECT_TRUE(connection.expired());
}

TEST_F(Pooling, AConnectionThatIsInUseStillEnds) {
  const Time end = rig.clock.now() + Pool::kLongestLife;
  while (rig.clock.now() < end - 1s) {
    fetch();
    rig.advance(std::min<Duration>(Pool::kLongestIdle / 2, end - 1s - rig.clock.now()));
  }
  fetch();
  EXPECT_EQ(dials, 1);
  rig.advance(1s);
  fetch();
  EXPECT_EQ(dials, 2);
}

TEST_F(Pooling, EachServerHasItsOwnAndTheLongestIdleMakesRoom) {
  std::vector<std::weak_ptr<Connection>> connections;
  const auto keep_another = [&] {
    Pool::Line line = must(rig.run(pool.take(std::to_string(connections.size()))));
    connections.push_back(line.connection);
    pool.keep(std::move(line));
  };
  while (connections.size() < Pool::kMostIdle) keep_another();
  EXPECT_EQ(dials, Pool::kMostIdle);
  EXPECT_FALSE(connections[0].expired());
  keep_another();
  EXPECT_TRUE(connections[0].expired());
  EXPECT_FALSE(connections[1].expired());
}

}  // namespace
}  // namespace airlock::http
