// What follows from who a request is from: the end of a key, the rate, and the audit log.
#include "api/caller.h"

#include <deque>

#include "api/e2b/envd/connect.h"
#include "api/native/limits.h"
#include "api/test_team.h"
#include "base/crypto.h"

namespace airlock::api {
namespace {

using enum Role;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

// Each way in which a key can end.
class EndOfAKey : public TeamTest, public testing::WithParamInterface<bool> {
 protected:
  EndOfAKey() : member{make_key(R"(,"expires_in":"10s")")}, colleague{make_key("")} {
    const Reply made = ask(member, "POST", "/v2/sandboxes",
                           R"({"templateID":"base","network":{"allowPublicTraffic":false}})");
    hex = made["sandboxID"].text();
    sandbox = e2b::parse_sandbox_id(hex).value().text();
    sandbox_token = made["envdAccessToken"].text();
    traffic_token = made["trafficAccessToken"].text();
  }

  std::string make_key(std::string_view more) {
    return call("POST", "/v1/tenants/default/keys",
                fmt::format(R"({{"name":"a","role":"member"{}}})", more))["secret"]
        .text();
  }

  void end_it() { GetParam() ? revoke(member) : web.advance(10s); }

  std::string new_command(const std::string& secret) {
    const Reply command =
        ask(secret, "POST", "/v1/sandboxes/" + sandbox + "/commands", R"({"command":["cat"]})");
    session = command["session_id"].text();
    return command["attach"]["token"].text();
  }

  std::string follow(std::string_view path, const std::string& secret) const {
    return keyed_head("GET", path_of(path), secret) + "Accept: text/event-stream\r\n\r\n";
  }

  int envd_status(const std::string& shown) {
    return status_of(port_head("GET", "/envs", hex, kEnvdPort, "X-Access-Token: " + shown + "\r\n"));
  }

  std::string member, colleague, hex, sandbox_token, traffic_token;
};

INSTANTIATE_TEST_SUITE_P(By, EndOfAKey, testing::Bool(),
                         [](const auto& way) { return way.param ? "Revocation" : "Expiry"; });

TEST_P(EndOfAKey, EndsItsOpenStreamsAndNoOtherKeys) {
  const std::string start =
      e2b::envd::message_frame(Json::object({{"process", Json::object({{"cmd", "cat"}})}}));
  const std::string attach_token = new_command(member);
  std::deque<http::Peer> streams;
  for (const std::string& request :
       {follow("/v1/events", member), follow("/v1/sandboxes/{sandbox_id}/egress-log", member),
        follow("/v1/sessions/{session_id}/events", attach_token),
        port_head("POST", "/process.Process/Start", hex, kEnvdPort,
                  fmt::format(
                      "X-Access-Token: {}\r\nContent-Type: application/connect+json\r\nContent-Length: {}\r\n"
                      "Connection: close\r\n\r\n{}",
                      sandbox_token, start.size(), start))}) {
    EXPECT_THAT(streams.emplace_back(web, request).read_until("\r\n\r\n"), HasSubstr(" 200 "));
  }
  const std::string url = ask(member, "GET", "/templates/a/files/b")["url"].text();
  std::deque<http::Peer> uploads;
  for (const std::string& target : {std::string{"/v1/uploads/a"}, url.substr(url.find("/v3"))}) {
    uploads.emplace_back(web, keyed_head("PUT", target, member, 2) + "Expect: 100-continue\r\n\r\n")
        .read_until("100");
  }
  const auto socket = open_anonymous_socket().socket;
  must(web.run(socket->send({Json::object({{"type", "attach"}, {"token", attach_token}}).text()})));
  EXPECT_THAT(next_frame(*socket), HasSubstr("attached"));
  http::Peer other{web, follow("/v1/events", colleague)};
  other.read_until("\r\n\r\n");

  end_it();
  for (http::Peer& stream : streams) stream.read_to_end();  // Which would pass its deadline if one went on.
  EXPECT_THAT(streams.back().received, HasSubstr("unauthenticated"));
  for (http::Peer& upload : uploads) EXPECT_THAT(upload.read_until(" 401 "), HasSubstr(" 401 "));
  while (must(web.run(socket->receive()))) {
  }
  call("POST", "/v1/sandboxes/" + sandbox + ":pause");
  EXPECT_THAT(other.read_until("pause_sandbox"), HasSubstr("pause_sandbox"));
}

TEST_P(EndOfAKey, EndsTheTokensThatItWasHandedAndNoOtherKeys) {
  const std::string colleagues = ask(colleague, "GET", "/sandboxes/" + hex)["envdAccessToken"].text();
  const std::string url = ask(member, "GET", "/templates/a/files/b")["url"].text();
  const std::string attach_token = new_command(member);
  const auto statuses = [&] {
    return std::vector{
        ask(member, "GET", "/v1/sandboxes").status, envd_status(sandbox_token),
        status_of(head("GET", path_of("/v1/sessions/{session_id}/events"), attach_token, 0)),
        status_of(head("PUT", url.substr(url.find("/v3")), "", 0)),
        status_of(port_head("GET", "/", hex, 80, "E2b-Traffic-Access-Token: " + traffic_token + "\r\n"))};
  };
  EXPECT_THAT(statuses(), ElementsAre(200, 200, 200, 200, 502));  // Nothing listens on the port.
  end_it();
  EXPECT_THAT(statuses(), ElementsAre(401, 401, 401, 401, 403));
  EXPECT_EQ(envd_status(colleagues), 200);
}

TEST_F(TeamTest, AKeyThatRevokesItselfHearsThatItHas) {
  const std::string admin = key_for("ours");
  EXPECT_EQ(ask(admin, "DELETE", "/v1/tenants/ours/keys/" + id_of(admin))["state"].text(), "revoked");
  EXPECT_THAT(ask(admin, "GET", "/v1/whoami")["message"].text(), HasSubstr("revoked"));
}

TEST_F(TeamTest, AMisspeltQuotaOrExpiryIsRefused) {
  EXPECT_EQ(call("PATCH", "/v1/tenants/default/quotas", R"({"vcpus":1})").status / 100, 4);
  EXPECT_EQ(call("POST", "/v1/tenants", R"({"name":"a","quota":{"vcpu":1}})").status / 100, 4);
  EXPECT_EQ(
      call("POST", "/v1/tenants/default/keys", R"({"name":"a","role":"admin","expires":"1d"})").status / 100,
      4);
  EXPECT_EQ(call("POST", "/v1/tenants/default/keys", R"({"name":"a","role":"operator"})").status / 100, 4);
}

TEST_F(TeamTest, AQuotaIsNotWorthRetryingInEitherApi) {
  call("PATCH", "/v1/tenants/default/quotas", R"({"sandboxes":0})");
  const Reply native = create();
  const Reply e2b = ask(key, "POST", "/sandboxes", R"({"templateID":"base"})");
  EXPECT_EQ(native["code"].text(), "quota_exceeded");
  EXPECT_EQ(native["retryable"].boolean(), false);
  EXPECT_EQ(e2b["error_code"].text(), "quota_exceeded");
  for (const Reply& reply : {native, e2b}) {
    EXPECT_EQ(reply.status, 429);
    EXPECT_EQ(reply.headers.get("Retry-After"), std::nullopt);
  }
  call("PATCH", "/v1/tenants/default/quotas", R"({"sandboxes":null})");
  EXPECT_EQ(create().status, 202);
}

TEST_F(TeamTest, ATenantsKeysAndTokensShareOneRateWhichIsNoOtherTenants) {
  const std::string first = key_for("ours");
  const Reply made = ask(first, "POST", "/sandboxes", R"({"templateID":"base"})");
  const std::string envd = port_head("GET", "/envs", made["sandboxID"].text(), kEnvdPort,
                                     "X-Access-Token: " + made["envdAccessToken"].text() + "\r\n");
  call("PATCH", "/v1/tenants/ours/quotas", R"({"requests_per_second":3})");
  const std::vector requests{keyed_head("GET", "/v1/sandboxes", first),
                             keyed_head("GET", "/sandboxes", key_for("ours")), envd};
  for (const std::string& request : requests) EXPECT_EQ(status_of(request), 200);
  for (const std::string& request : requests) {
    http::Peer peer{web, request + "Connection: close\r\n\r\n"};
    let_the_server_work();
    EXPECT_TRUE(peer.hears_nothing());
    web.advance(control::kRefusalInterval);
    EXPECT_THAT(peer.read_to_end(), HasSubstr(" 429 "));
  }
  web.advance(300ms);
  EXPECT_EQ(status_of(envd), 200);
}

TEST_F(TeamTest, AStreamHoldsOneOfItsTenantsSeatsAndALoneTenantHasThemAll) {
  std::vector<control::Tenants::Claim> seats;
  while (seats.size() < control::kSharedSeats)
    seats.push_back(must(control->tenants().take_seat(default_tenant())));
  seats.resize(control::kSharedSeats / 2 - 1);
  const std::string other = key_for("other");
  http::Peer stream{web, keyed_head("GET", "/v1/events", key) + "Accept: text/event-stream\r\n\r\n"};
  stream.read_until("\r\n\r\n");
  http::Peer refused{web, keyed_head("GET", "/v1/whoami", key) + "Connection: close\r\n\r\n"};
  EXPECT_EQ(ask(other, "GET", "/v1/whoami").status, 200);
  web.advance(control::kRefusalInterval);
  EXPECT_THAT(refused.read_to_end(), HasSubstr(" 429 "));
}

TEST_F(TeamTest, OneTenantsStalledBodiesHoldUpNoOthers) {
  const std::string other = key_for("other");
  std::deque<http::Peer> stalled;
  for (int i = 0; i < 4; ++i) {
    const std::string path = fmt::format("/v1/sandboxes/{}/files:write", SandboxId::random().text());
    stalled
        .emplace_back(web,
                      head("POST", path, other, native::kMostWriteBodyBytes) + "Expect: 100-continue\r\n\r\n")
        .read_until("100");
    stalled.back().send(std::string(native::kSmallJsonBytes + 1, ' '));
    let_the_server_work();
  }
  EXPECT_EQ(
      call("POST", "/v1/sandboxes", R"({"template":"base"})" + std::string(native::kSmallJsonBytes, ' '))
          .status,
      202);
}

TEST_F(TeamTest, TheDatabaseIsNoWayToTestAGuessAtAHeadersText) {
  const auto is_stored_plainly = [&](const std::string& path, const std::string& body) {
    const std::string more = fmt::format("Idempotency-Key: {}\r\n\r\n", sha256(body));
    EXPECT_THAT(http::Peer(web, keyed_head("POST", path, key, body.size()) + more + body).read_until("\r\n"),
                HasSubstr(" 20"));
    return must(read_file(folder / "db-wal"))
        .contains(sha256(must(JsonDocument::parse(body)).root().canonical()));
  };
  EXPECT_TRUE(is_stored_plainly("/v1/sandboxes", R"({"template":"base"})"));
  EXPECT_FALSE(is_stored_plainly(
      "/v1/sandboxes",
      R"({"template":"base","network_policy":{"version":"v1","egress":{"default_action":"allow",)"
      R"("header_rules":[{"domain":"a.test","headers":[{"name":"X-A","value":[{"text":"b"}]}]}]}}})"));
  EXPECT_FALSE(is_stored_plainly(
      "/sandboxes",
      R"({"templateID":"base","network":{"rules":{"a.test":[{"transform":{"headers":{"X-A":"b"}}}]}}})"));
}

class Audit : public TeamTest {
 protected:
  // Oldest first.
  std::vector<std::string> lines(std::string_view query = "") {
    std::vector<std::string> found;
    const Reply log = call("GET", fmt::format("/v1/tenants/ours/audit-log{}", query));
    for (const JsonView entry : log["data"].items()) {
      found.insert(found.begin(),
                   fmt::format("{}/{} {} {} {}", entry["key_tenant"].text(), entry["key_name"].text(),
                               entry["action"].text(), entry["target"].text(), entry["status"].json()));
    }
    return found;
  }
};

TEST_F(Audit, TellsWhoDidWhatThroughEveryApiAndWhoWasRefused) {
  call("POST", "/v1/tenants", R"({"name":"ours"})");
  const Reply issued = call("POST", "/v1/tenants/ours/keys", R"({"name":"ci","role":"member"})");
  const std::string member = issued["secret"].text();
  const Reply made = ask(member, "POST", "/sandboxes", R"({"templateID":"base"})");
  const std::string id = e2b::parse_sandbox_id(made["sandboxID"].text()).value().text();
  status_of(port_head("GET", "/envs", made["sandboxID"].text(), kEnvdPort,
                      "X-Access-Token: " + made["envdAccessToken"].text() + "\r\n"));
  ask(member, "GET", "/v1/sandboxes");
  ask(member, "GET", "/v1/tenants/ours/keys");
  ask(member, "DELETE", "/v1/sandboxes/" + id);
  ask(key_for("other"), "DELETE", "/v1/tenants/ours/keys/" + issued["id"].text());
  create();

  EXPECT_THAT(lines(),
              ElementsAre("default/admin createTenant ours 201",
                          "default/admin createKey " + issued["id"].text() + " 201",
                          "ours/ci POST /sandboxes " + id + " 201", "ours/ci GET /envs " + id + " 200",
                          "ours/ci listKeys  403", "ours/ci deleteSandbox " + id + " 202"));
  EXPECT_EQ(lines("?key_id=" + issued["id"].text()).size(), 4);
}

TEST_F(Audit, HasAStreamFromWhenItBeginsAndARequestWhoseClientLeft) {
  const std::string member = key_for("ours", kMember);
  const std::string id = ask(member, "POST", "/v1/sandboxes", R"({"template":"base"})")["sandbox_id"].text();
  const std::string body = R"({"command":["cat"]})";
  http::Peer stream{web, keyed_head("POST", "/v1/sandboxes/" + id + "/commands", member, body.size()) +
                             "Accept: text/event-stream\r\n\r\n" + body};
  stream.read_until("process_started");
  EXPECT_EQ(lines().back(), "ours/member createCommand " + id + " 201");

  node.capture_gate.shut();
  http::Peer impatient{web, keyed_head("POST", "/v1/sandboxes/" + id + ":suspend", member) + "\r\n"};
  web.run_until([&] { return node.capture_gate.waiting() == 1; });
  impatient.hang_up();
  web.advance(10s);
  EXPECT_EQ(lines().back(), "ours/member suspendSandbox " + id + " null");
  node.capture_gate.open();
}

TEST_F(Audit, HasASocketThatShowedItsTokenLateAndAHealthCheckThatWakes) {
  const std::string operators = std::exchange(key, key_for("ours", kMember));
  make_session();
  const auto socket = open_anonymous_socket().socket;
  must(web.run(socket->send({Json::object({{"type", "attach"}, {"token", token}}).text()})));
  next_frame(*socket);
  const SandboxId id = must(SandboxId::parse(sandbox));
  const std::string shown = "X-Access-Token: " + sessions->access().sandbox_token(id, key_id()) + "\r\n";
  call("POST", "/v1/sandboxes/" + sandbox + ":suspend");
  EXPECT_EQ(status_of(port_head("GET", "/health", e2b::spell(id), kEnvdPort, shown)), 204);
  key = operators;
  EXPECT_THAT(lines(), testing::IsSupersetOf({"ours/member attachSession " + sandbox + " 101",
                                              "ours/member GET /health " + sandbox + " 204"}));
}

TEST_F(Audit, KeepsNoCredentialNoQueryAndNoBody) {
  const std::string admin = key_for("ours");
  ask(admin, "DELETE", "/v1/tenants/ours/keys/" + admin);
  ask(admin, "PUT", "/v1/secrets/a", R"({"value":"hush"})");
  ask(admin, "GET", "/v1/uploads/a?hush");
  status_of(keyed_head("DELETE", "/v1/secrets/a", admin) + "X-Request-Id: " + admin + "\r\n");
  const Reply log = call("GET", "/v1/tenants/ours/audit-log");
  EXPECT_EQ(log["data"].items().size(), 4);
  EXPECT_THAT(log.document.root().json(), Not(testing::AnyOf(HasSubstr(admin), HasSubstr("hush"))));
}

}  // namespace
}  // namespace airlock::api
