// Credentials, limits and streams.
#include <deque>
#include <set>

#include "api/native/routes.h"
#include "api/native/unsupported.h"
#include "api/test_rig.h"
#include "base/text.h"

namespace airlock::api {
namespace {

using native::Credential;
using testing::HasSubstr;
using testing::StartsWith;

TEST_F(ApiTest, OnlyHealthAndTheOpenApiDocumentNeedNoCredential) {
  std::set<std::string_view> open;
  for (const native::Route& route : native::make_routes()) {
    if (route.credential == Credential::kNone) open.insert(route.path);
  }
  EXPECT_THAT(open, testing::ElementsAre("/health", "/openapi-m1.json", "/openapi.json"));
}

TEST_F(ApiTest, EveryUnsupportedRouteSaysSo) {
  make_session();
  for (const native::UnsupportedRoute& route : native::unsupported_routes()) {
    const Reply reply = call(std::string{route.method.empty() ? "POST" : route.method}, path_of(route.path));
    EXPECT_EQ(reply.status, 400) << route.path;
    EXPECT_THAT(reply.document.root().canonical(), HasSubstr("is not supported")) << route.path;
  }
}

TEST_F(ApiTest, ASlowCreateIsAnsweredWhenTheWaitEndsAndGoesOn) {
  node.create_gate.shut();
  const std::string body = R"({"template":"base"})";
  http::Peer peer{web, head("POST", "/v1/sandboxes", key, body.size()) + "Connection: close\r\n\r\n" + body};
  web.run_until([&] { return node.create_gate.waiting() == 1; });
  web.advance(native::kDefaultOperationWait - 1s);
  EXPECT_TRUE(peer.hears_nothing());
  web.run_until([&] {
    web.clock.advance(1s);
    return !peer.hears_nothing();
  });
  EXPECT_THAT(peer.read_to_end(), AllOf(StartsWith("HTTP/1.1 202"), HasSubstr(R"("state":"creating")"),
                                        Not(HasSubstr(R"("operation":)"))));
  node.create_gate.open();
  web.run_until([&] { return node.running().size() == 1; });
}

TEST_F(ApiTest, AFailedSandboxShowsItsReasonAndItsConsoleAsText) {
  node.errors["create"] = Error{
      .code = Code::kUnavailable, .message = "it never booted", .details = {{"console", "panic\"\xff\n"}}};
  const Reply reply = create();
  EXPECT_EQ(reply.status, 202);
  EXPECT_EQ(reply["operation"]["state"].text(), "failed");
  EXPECT_THAT(reply["operation"]["terminal_error"]["message"].text(), HasSubstr("it never booted"));
  EXPECT_EQ(reply["sandbox"]["state"].text(), "failed");
  EXPECT_THAT(reply["sandbox"]["failure_reason"].text(), HasSubstr("it never booted"));
  EXPECT_EQ(reply["sandbox"]["console"].text(), "panic\"\uFFFD\n");
}

TEST_F(ApiTest, AFullMachineAndASilentAgentAreWorthRetrying) {
  make_session();
  const Reply silent = call("GET", path_of("/v1/sandboxes/{sandbox_id}/processes"));
  Reply full;
  for (int tries = 0; tries < 20 && full.status != 503; ++tries) {
    full = call("POST", "/v1/sandboxes", R"({"template":"base","resources":{"memory_mib":8192}})");
  }
  EXPECT_EQ(silent["code"].text(), "service_unavailable");
  EXPECT_EQ(full["code"].text(), "capacity_unavailable");
  for (const Reply& reply : {silent, full}) {
    EXPECT_EQ(reply.status, 503);
    EXPECT_EQ(reply["retryable"].boolean(), true);
    EXPECT_EQ(reply.headers.get("Retry-After"), "2");
  }
}

TEST_F(ApiTest, LargeBodiesShareABudgetThatOneSandboxCannotTakeAllOfAndSmallOnesDoNotNeed) {
  std::deque<http::Peer> peers;
  const auto begin_large_body = [&]() -> http::Peer& {
    http::Peer& peer = peers.emplace_back(web, head("POST", path_of("/v1/sandboxes/{sandbox_id}/files:write"),
                                                    key, native::kMostWriteBodyBytes) +
                                                   "Expect: 100-continue\r\n\r\n");
    peer.read_until("100 Continue\r\n\r\n");
    peer.send(std::string(native::kSmallJsonBytes + 1, ' '));
    let_the_server_work();
    return peer;
  };
  for (const int admitted : {2, 2, 0}) {
    make_session();
    for (int i = 0; i < admitted; ++i) begin_large_body();
    http::Peer& refused = begin_large_body();
    web.advance(kShareWait);
    EXPECT_THAT(refused.read_until("rate_limited"), HasSubstr("Retry-After: 1"));
  }

  http::Peer& admitted = begin_large_body();
  peers.front().hang_up();
  let_the_server_work();
  web.advance(kShareWait);
  EXPECT_TRUE(admitted.hears_nothing());
}

TEST_F(ApiTest, ALargeBodyHasADeadlineHoweverItDrips) {
  http::Peer peer{web, head("POST", "/v1/sandboxes", key, kMiB) + "Expect: 100-continue\r\n\r\n"};
  peer.read_until("100 Continue\r\n\r\n");
  peer.send(std::string(native::kSmallJsonBytes + 1, ' '));
  let_the_server_work();
  web.advance(kShareTime - 1s);
  peer.send(" ");
  EXPECT_TRUE(peer.hears_nothing());
  web.advance(1s);
  EXPECT_THAT(peer.read_until("invalid_request"), HasSubstr("HTTP/1.1 408"));
}

TEST_F(ApiTest, ALargeWriteHasADeadlineAndAnAppendInDoubtIsNotWorthRetrying) {
  make_session();
  use_mute_guest(1);
  for (const bool append : {false, true}) {
    const Json body = Json::object({{"path", "a"}, {"data_base64", "aGkK"}, {"append", append}});
    mute_ends.clear();
    http::Peer peer{web, post("write", body.text() + std::string(native::kSmallJsonBytes, ' '))};
    web.run_until([&] { return !mute_ends.empty(); });
    web.advance(kShareTime);
    EXPECT_THAT(peer.read_to_end(),
                AllOf(StartsWith("HTTP/1.1 503"),
                      HasSubstr(append ? R"("retryable":false)" : R"("retryable":true)")));
    EXPECT_EQ(peer.received.contains("Retry-After"), !append);
  }
}

TEST_F(ApiTest, OneSandboxHasOnlySoManyListingsUnderWay) {
  make_session();
  use_mute_guest(0);
  std::deque<http::Peer> peers;
  while (peers.size() <= kMostListingsPerSandbox) {
    peers.emplace_back(web, post("list", R"({"path":"a"})"));
    web.run_until([&] { return mute_ends.size() == peers.size(); });
  }
  web.advance(kShareWait);
  EXPECT_THAT(peers.back().read_to_end(), StartsWith("HTTP/1.1 429"));
  EXPECT_TRUE(peers[kMostListingsPerSandbox - 1].hears_nothing());
}

TEST_F(ApiTest, AListIsLimitedByItsSizeAsJson) {
  attach();
  const auto add_processes = [&](size_t count) {
    while (count-- > 0) {
      wire::Process process = agent->processes.at(session).info;
      process.mutable_command()->add_argv(std::string(100 * kKiB, '\x01'));
      agent->processes[std::to_string(agent->processes.size())].info = process;
    }
    return call("GET", path_of("/v1/sandboxes/{sandbox_id}/processes"));
  };
  EXPECT_EQ(add_processes(1)["data"].items().size(), 2);
  EXPECT_THAT(add_processes(30)["message"].text(), HasSubstr("ask for less"));
}

TEST_F(ApiTest, InputThatFailsEndsTheStreamAndNoneFollowsTheHole) {
  const auto socket = attach();
  node.on_dial = [working = node.on_dial, dials = 0](SandboxId id) mutable {
    return dials++ > 0 ? working(id) : fail(Code::kUnavailable, "a hiccup");
  };
  type(*socket);
  type(*socket);
  let_the_server_work();
  web.advance(1s);  // A broken connection is given a moment to turn out to be the VM's end.
  EXPECT_THAT(next_frame(*socket), HasSubstr("backend_stream_error"));
  EXPECT_THAT(next_frame(*socket), HasSubstr(R"("closed","reason":"error")"));
  EXPECT_TRUE(agent->received(wire::Request::kWriteInput).empty());
}

TEST_F(ApiTest, InputThatWaitsWhenTheClientClosesIsStillDelivered) {
  const auto socket = attach();
  agent->input_gate.shut();
  type(*socket);
  type(*socket);
  must(web.run(socket->send({R"({"type":"close_stdin"})"})));
  web.loop.run(socket->close(http::kCloseNormal, ""));
  agent->print(session, "for nobody");
  web.advance(native::kInputDrainTime - 1s);
  agent->input_gate.open();
  web.run_until([&] { return !agent->received(wire::Request::kCloseInput).empty(); });
  EXPECT_EQ(agent->received(wire::Request::kWriteInput).size(), 2);
}

TEST_F(ApiTest, AMalformedFrameEndsTheStreamThoughInputWillNotDrain) {
  const auto socket = attach();
  agent->input_gate.shut();
  type(*socket);
  must(web.run(socket->send({"{"})));
  let_the_server_work();
  web.advance(native::kInputDrainTime);
  EXPECT_THAT(next_frame(*socket), HasSubstr("attach_frame_invalid"));
  EXPECT_THAT(next_frame(*socket), HasSubstr(R"("closed","reason":"error")"));
}

TEST_F(ApiTest, StreamsAreToldThatTheServerIsStopping) {
  const auto socket = attach();
  http::Peer reader{web, head("GET", "/v1/sessions/" + session + "/events", token, 0) + "\r\n"};
  reader.read_until("process_started");
  api->end_streams();
  EXPECT_THAT(reader.read_until("\r\n0\r\n\r\n"), AllOf(HasSubstr("event: error"), HasSubstr("is stopping")));
  EXPECT_THAT(next_frame(*socket), HasSubstr("is stopping"));
  EXPECT_THAT(next_frame(*socket), HasSubstr("closed"));
  EXPECT_EQ(must(web.run(socket->receive())), std::nullopt);
  EXPECT_EQ(socket->close_code(), 1012);
}

TEST_F(ApiTest, ABodyThatStallsIsTheClientsFault) {
  http::Peer peer{web, head("POST", "/v1/sandboxes", key, 2) + "Expect: 100-continue\r\n\r\n"};
  peer.read_until("100 Continue\r\n\r\n");
  web.advance(http::Limits{}.stall_time);
  EXPECT_THAT(peer.read_until("invalid_request"), HasSubstr("HTTP/1.1 408"));
}

TEST_F(ApiTest, SocketsThatHaveShownNoTokenAreLimitedInNumber) {
  make_session();
  std::vector<http::Client::Upgrade> sockets;
  while (sockets.size() < native::kMostAnonymousSockets) {
    ASSERT_TRUE(sockets.emplace_back(open_anonymous_socket()).socket);
  }
  EXPECT_EQ(open_anonymous_socket().response.status, 429);
  sockets.pop_back();
  EXPECT_EQ(create().status, 202);  // Gives the server time to notice.
  EXPECT_TRUE(open_anonymous_socket().socket);
}

TEST_F(ApiTest, ASocketHasUntilItsDeadlineToShowAToken) {
  make_session();
  const auto punctual = open_anonymous_socket();
  const auto late = open_anonymous_socket();
  web.advance(native::kFirstFrameWait - 1s);
  must(web.run(punctual.socket->send({.data = Json::object({{"type", "attach"}, {"token", token}}).text()})));
  EXPECT_THAT(next_frame(*punctual.socket), HasSubstr("no agent answers"));
  web.advance(1s);
  EXPECT_THAT(next_frame(*late.socket), HasSubstr("attach_deadline_exceeded"));
}

TEST_F(ApiTest, AFirstFrameIsLimitedInSize) {
  make_session();
  const auto largest = open_anonymous_socket();
  must(web.run(largest.socket->send({.data = std::string(native::kMostFirstFrameBytes, ' ')})));
  EXPECT_THAT(next_frame(*largest.socket), HasSubstr("attach_frame_invalid"));

  const auto too_large = open_anonymous_socket();
  must(web.run(too_large.socket->send({.data = std::string(native::kMostFirstFrameBytes + 1, ' ')})));
  EXPECT_EQ(must(web.run(too_large.socket->receive())), std::nullopt);
  EXPECT_EQ(too_large.socket->close_code(), 1009);
}

TEST_F(ApiTest, AnExpiredTokenIsRefusedAndAFreshOneCanBeHad) {
  make_session();
  const std::string events = "/v1/sessions/" + session + "/events";
  web.advance(control::kTokenLifetime);
  EXPECT_EQ(first_answer("GET", events, token), "401");
  token = call("POST", path_of("/v1/sandboxes/{sandbox_id}/sessions/{id}:token"))["attach"]["token"].text();
  EXPECT_EQ(first_answer("GET", events, token), "503");  // Past the credential, as far as the missing agent.
}

}  // namespace
}  // namespace airlock::api
