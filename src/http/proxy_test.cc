// The proxy's limits. The end-to-end tests have what it passes on, with real guests.
#include "http/proxy.h"

#include "http/test_rig.h"

namespace airlock::http {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

constexpr std::string_view kGet = "GET / HTTP/1.1\r\nHost: a\r\n\r\n";

struct Proxying : testing::Test {
  // Answers an error with a 502 that holds its message.
  Task<Result<>> handle(Exchange& exchange) {
    auto [ours, theirs] = must(make_socket_pair(SOCK_STREAM));
    origin = make_stream(rig.loop.executor(), std::move(theirs));
    const auto keep = [](Headers&) {};
    const Result<> outcome =
        co_await forward(exchange, rig.clock, make_duplex(rig.loop.executor(), std::move(ours)),
                         {.target = "/", .edit_request = keep, .edit_reply = keep});
    if (outcome || exchange.replied()) co_return outcome;
    co_return co_await exchange.reply({.status = 502, .body = outcome.error().message + "."});
  }

  void reply_with(std::string_view bytes) {
    rig.run_until([&] { return origin != nullptr; });
    must(rig.run(origin->write(bytes)));
  }

  std::string status_for(std::string_view reply) {
    origin.reset();
    Peer client{rig, kGet};
    reply_with(reply);
    return client.read_until("\r\n").substr(9, 3);
  }

  void TearDown() override { origin.reset(); }

  Rig rig{{.handle = std::bind_front(&Proxying::handle, this)}};
  std::unique_ptr<Stream> origin;
};

TEST_F(Proxying, ALongPollMayWaitUpToTheLimit) {
  Peer client{rig, kGet};
  reply_with("HTTP/1.1 2");
  rig.advance(kProxySilenceLimit - 1s);
  EXPECT_TRUE(client.hears_nothing());
  rig.advance(1s);
  EXPECT_THAT(client.read_until("."), StartsWith("HTTP/1.1 502"));
}

TEST_F(Proxying, AStreamLastsWhileItMovesAndBreaksVisiblyOnceItDoesNot) {
  Peer client{rig, kGet};
  reply_with("HTTP/1.0 200 OK\r\n\r\n");
  for (const std::string_view piece : {"<1>", "<2>", "<3>"}) {
    reply_with(piece);
    EXPECT_THAT(client.read_until(piece), HasSubstr(piece));
    rig.advance(kProxySilenceLimit - 1s);
  }
  rig.advance(1s);
  EXPECT_THAT(client.read_to_end(), testing::EndsWith("<3>\r\n"));
}

TEST_F(Proxying, InterimRepliesAreBounded) {
  std::string interim;
  for (int count = 0; count < kMostInterimReplies; ++count) interim += "HTTP/1.1 102 Wait\r\n\r\n";
  EXPECT_EQ(status_for(interim + "HTTP/1.1 204 Done\r\n\r\n"), "204");
  EXPECT_EQ(status_for(interim + "HTTP/1.1 102 Wait\r\n\r\n"), "502");
}

TEST_F(Proxying, AReplysHeadIsBounded) {
  const auto head_of = [](size_t size) {
    return fmt::format("{:a<{}}\r\n\r\n", "HTTP/1.1 204 Done\r\nA: ", size - 4);
  };
  EXPECT_EQ(status_for(head_of(kProxyHeadLimit)), "204");
  EXPECT_EQ(status_for(head_of(kProxyHeadLimit + 1)), "502");
}

TEST_F(Proxying, OnlyTheFirstEightUpgradesAreOffered) {
  for (const auto& [protocol, status] : {std::pair{"h", "101"}, std::pair{"i", "502"}}) {
    origin.reset();
    Peer client{rig,
                "GET / HTTP/1.1\r\nHost: a\r\nConnection: upgrade\r\nUpgrade: a,b,c,d,e,f,g,h,i\r\n\r\n"};
    reply_with(fmt::format("HTTP/1.1 101 Yes\r\nUpgrade: {}\r\n\r\n", protocol));
    EXPECT_EQ(client.read_until("\r\n").substr(9, 3), status);
  }
}

TEST_F(Proxying, ConnectIsNotPassedOn) {
  Peer client{rig, "CONNECT / HTTP/1.1\r\nHost: a\r\n\r\n"};
  EXPECT_THAT(client.read_until("on."), HasSubstr("CONNECT is not passed on"));
}

}  // namespace
}  // namespace airlock::http
