// What needs a clock that the test moves, or a guest that misbehaves. tests/e2e has the rest.
#include "api/e2b/envd/routes.h"
#include "api/e2b/wire.h"
#include "api/test_rig.h"

namespace airlock::api::e2b::envd {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

class EnvdTest : public ApiTest {
 protected:
  EnvdTest() {
    agent.emplace(web.loop.executor(), node);
    use_new_sandbox();
  }

  void use_new_sandbox(std::string json = R"({"template":"base"})") {
    sandbox = call("POST", "/v1/sandboxes", std::move(json))["sandbox_id"].text();
    id = must(SandboxId::parse(sandbox));
    token = sessions->access().sandbox_token(id, key_id());
    web.run_until([&] { return supervisor().is_usable(); });
  }

  control::Supervisor& supervisor() { return *sessions->access().find(id); }

  void act(std::string_view verb) {
    EXPECT_EQ(
        call("POST", fmt::format("/v1/sandboxes/{}:{}?wait=20", sandbox, verb))["operation"]["state"].text(),
        "succeeded");
  }

  http::Headers headers_with(std::string_view type) const {
    return {{"E2b-Sandbox-Id", spell(id)},
            {"E2b-Sandbox-Port", "49983"},
            {"X-Access-Token", token},
            {"Content-Type", std::string{type}}};
  }

  // `more` is whole lines.
  std::string envd_head(std::string_view method, std::string_view path, std::string_view type,
                        std::string_view more) const {
    std::string text = fmt::format("{} {} HTTP/1.1\r\nHost: localhost\r\n", method, path);
    for (const auto& [name, value] : headers_with(type)) text += fmt::format("{}: {}\r\n", name, value);
    return fmt::format("{}{}\r\n", text, more);
  }

  std::string start_request(std::string_view more, const Json& terminal = {}) const {
    const std::string frame =
        message_frame(Json::object({{"process", Json::object({{"cmd", "true"}})}, {"pty", terminal}}));
    return envd_head("POST", "/process.Process/Start", kStreamType,
                     fmt::format("{}Content-Length: {}\r\n", more, frame.size())) +
           frame;
  }

  Reply files(std::string_view method, std::string json) {
    http::Client client = web.client();
    const auto response = must(web.run(client.fetch(
        {"POST", fmt::format("/filesystem.Filesystem/{}", method), headers_with(kUnaryType), std::move(json)},
        kMostListingBytes)));
    return {response.status, response.headers, must(JsonDocument::parse(response.body))};
  }

  Reply try_watcher() { return files("CreateWatcher", R"({"path":"/tmp"})"); }
  std::string watcher() { return try_watcher().document.root().json(); }  // The request that names it.
  Reply poll(const std::string& watcher) { return files("GetWatcherEvents", watcher); }

  SandboxId id;
};

TEST_F(EnvdTest, EveryRouteWantsTheSandboxsOwnTokenBeforeItReadsABodyOrWakes) {
  const std::string anothers = token;
  use_new_sandbox();
  act("suspend");
  for (const std::string& wrong :
       {std::string{}, anothers, sessions->access().traffic_token(id, key_id()), key}) {
    token = wrong;
    for (const Route& route : routes()) {
      http::Peer peer{web, envd_head(route.method, route.path, route.is_stream() ? kStreamType : kUnaryType,
                                     "Content-Length: 2\r\nExpect: 100-continue\r\n")};
      EXPECT_EQ(peer.read_until("\r\n").substr(9, 3), "401") << route.path;
    }
    EXPECT_EQ(http::Peer(web, envd_head("GET", "/health", kUnaryType, "")).read_until("\r\n").substr(9, 3),
              "502");
  }
  EXPECT_EQ(supervisor().state(), SandboxState::kSuspended);

  token = sessions->access().sandbox_token(id, key_id());
  EXPECT_EQ(http::Peer(web, envd_head("GET", "/health", kUnaryType, "")).read_until("\r\n").substr(9, 3),
            "204");
  EXPECT_EQ(supervisor().state(), SandboxState::kRunning);
}

TEST_F(EnvdTest, AQuietStreamGetsAKeepaliveWhenTheClientAskedAndNotBefore) {
  http::Peer peer{web, start_request("Keepalive-Ping-Interval: 50\r\n")};
  peer.read_until(R"({"pid":42})");
  web.advance(49s);
  EXPECT_TRUE(peer.hears_nothing());
  web.advance(1s);
  EXPECT_THAT(peer.read_until("keepalive"), HasSubstr(R"({"event":{"keepalive":{}}})"));
}

TEST_F(EnvdTest, TheDeadlineIsTheGuestsToKeepButAGuestThatIgnoresItIsGivenUpOn) {
  http::Peer peer{web, start_request("Connect-Timeout-Ms: 5000\r\n")};
  peer.read_until(R"({"pid":42})");
  EXPECT_EQ(agent->received(wire::Request::kStart).at(0).start().command().timeout_ms(), 5000U);
  web.advance(5s + agent::kStepLimit - 1s);
  EXPECT_TRUE(peer.hears_nothing());
  web.advance(1s);
  EXPECT_THAT(peer.read_until("0\r\n\r\n"), HasSubstr("deadline_exceeded"));
}

TEST_F(EnvdTest, ATerminalHasStartedOnceItPromptsOrHasBeenSilentForTwoSeconds) {
  http::Peer prompting{web, start_request("", Json::object())};
  web.run_until([&] { return agent->processes.size() == 1; });
  const std::string shell = agent->processes.begin()->first;
  http::Peer silent{web, start_request("", Json::object())};
  web.run_until([&] { return agent->processes.size() == 2; });
  web.advance(1999ms);
  EXPECT_TRUE(prompting.hears_nothing());

  agent->print(shell, "$ ");
  EXPECT_THAT(prompting.read_until("JCA="), HasSubstr(R"({"pid":42})"));
  EXPECT_TRUE(silent.hears_nothing());
  web.advance(1ms);
  EXPECT_THAT(silent.read_until("42}"), HasSubstr(R"({"pid":42})"));
}

TEST_F(EnvdTest, AFreezeBreaksAStreamWithoutItsLastFrame) {
  http::Peer peer{web, start_request("")};
  const std::string before = peer.read_until(R"({"pid":42})");
  act("pause");
  EXPECT_EQ(peer.read_to_end(), before);
}

TEST_F(EnvdTest, AServerThatStopsSaysSoAndInventsNoExit) {
  http::Peer peer{web, start_request("")};
  peer.read_until(R"({"pid":42})");
  api->end_streams();
  EXPECT_THAT(peer.read_until("stopping"), HasSubstr(R"("code":"unavailable")"));
  EXPECT_THAT(peer.received, Not(HasSubstr("exitCode")));
}

TEST_F(EnvdTest, AnInputStreamMayBeQuietForLong) {
  http::Peer peer{
      web, envd_head("POST", "/process.Process/StreamInput", kStreamType, "Transfer-Encoding: chunked\r\n")};
  let_the_server_work();
  web.advance(1h);
  peer.send("0\r\n\r\n");
  EXPECT_THAT(peer.read_until("\n0\r\n\r\n"), HasSubstr(end_frame({})));
}

TEST_F(EnvdTest, AMessageThatDripsHoldsAPlaceOfItsSandboxsAndNotForLong) {
  std::vector<session::Claim> others;
  while (others.size() + 1 < session::PortLimits{}.all.per_sandbox)
    others.push_back(must(sessions->ports().count(id)));
  http::Peer peer{web, envd_head("POST", "/process.Process/Start", kStreamType, "Content-Length: 100\r\n")};
  let_the_server_work();
  EXPECT_EQ(try_watcher().status, 429);
  web.advance(kMessageTime / 2);
  peer.send(std::string(1, '\0'));
  web.advance(kMessageTime / 2 - 1s);
  EXPECT_TRUE(peer.hears_nothing());
  web.advance(1s);
  EXPECT_THAT(peer.read_until("0\r\n\r\n"), HasSubstr("deadline_exceeded"));
}

TEST_F(EnvdTest, WrongSignaturesGetOnlyAShareOfTheServersTime) {
  for (int more = 0; more < 19; ++more) use_new_sandbox();
  http::Client client = web.client();
  const auto status = [&] {
    const std::string target = "/files?path=a&signature=v1_" + std::string(43, 'A');
    return must(web.run(client.fetch({.target = target}, kKiB))).status;
  };
  for (int64_t i = 0; i <= kMostSearchDebt / (20 * kTryCost); ++i) ASSERT_EQ(status(), 401);
  EXPECT_EQ(status(), 429);
  web.advance(20 * kTryCost);
  EXPECT_EQ(status(), 401);
}

TEST_F(EnvdTest, AMessageMayBeAsLongAsTheLimitAndNoLonger) {
  std::string json = R"({"path":"/tmp"})";
  json.resize(kMostMessageBytes, ' ');
  EXPECT_EQ(files("CreateWatcher", json).status, 200);
  http::Peer peer{web, envd_head("POST", "/filesystem.Filesystem/Stat", kUnaryType,
                                 fmt::format("Content-Length: {}\r\n", kMostMessageBytes + 1))};
  EXPECT_THAT(peer.read_until("}"), HasSubstr("invalid_argument"));
}

TEST_F(EnvdTest, AWatcherLastsForAsLongAsItIsPolled) {
  const std::string named = watcher();
  for (int i = 0; i < 2; ++i) {
    web.advance(kWatcherPatience - 1s);
    EXPECT_EQ(poll(named).status, 200);
  }
  web.advance(kWatcherPatience);
  EXPECT_EQ(poll(named).status, 404);
}

TEST_F(EnvdTest, AWatcherKeepsNoSandboxAwakeAndGoesOnAfterTheWake) {
  use_new_sandbox(R"({"template":"base","idle_timeout":"60s"})");
  const std::string named = watcher();
  web.advance(61s);
  web.run_until([&] { return supervisor().state() == SandboxState::kSuspended; });

  EXPECT_EQ(poll(named).status, 200);
  agent->touch("a");
  EXPECT_EQ(poll(named)["events"].json(), R"([{"name":"a","type":"EVENT_TYPE_CREATE"}])");
}

TEST_F(EnvdTest, AWatcherGoesWithItsSandboxsProcessesAndIsNoOthers) {
  const std::string named = watcher();
  act("stop");
  act("start");
  EXPECT_EQ(poll(named).status, 404);

  const std::string anothers = watcher();
  use_new_sandbox();
  EXPECT_EQ(poll(anothers).status, 404);
}

TEST_F(EnvdTest, ASandboxHasOnlySoManyWatchers) {
  const std::string first = watcher();
  for (size_t i = 1; i < kMostWatchersPerSandbox; ++i) ASSERT_EQ(try_watcher().status, 200);
  EXPECT_EQ(try_watcher().status, 429);
  EXPECT_EQ(files("RemoveWatcher", first).status, 200);
  EXPECT_EQ(files("RemoveWatcher", first).status, 404);
  EXPECT_EQ(try_watcher().status, 200);
}

TEST_F(EnvdTest, AFullQueueLeavesEventsWithTheGuestAndLosesNone) {
  const std::string named = watcher();
  const std::string name(1000, 'a');
  constexpr size_t kEvents = 1000;
  for (size_t i = 0; i < kEvents; ++i) agent->touch(name);
  size_t seen = 0;
  for (size_t polls = 0; seen < kEvents && polls < kEvents; ++polls) {
    web.loop.settle();
    const size_t count = poll(named)["events"].items().size();
    EXPECT_LE(count, kWatcherQueueBytes / name.size());
    seen += count;
  }
  EXPECT_EQ(seen, kEvents);
}

}  // namespace
}  // namespace airlock::api::e2b::envd
