// The routes that change a sandbox's state, and those of snapshots.
#include "api/native/schemas.h"
#include "api/test_rig.h"

namespace airlock::api {
namespace {

namespace schemas = native::schemas;
using testing::HasSubstr;

struct Actions : ApiTest {
  Reply on_sandbox(std::string method, std::string_view rest, std::string body = "") {
    return call(std::move(method), fmt::format("/v1/sandboxes/{}{}", sandbox, rest), std::move(body));
  }

  // Gives a handle that fits its schema.
  Reply act(std::string_view action, std::string body = "") {
    const Reply reply = on_sandbox("POST", fmt::format(":{}", action), std::move(body));
    EXPECT_EQ(reply.status, 202) << reply["message"].text();
    must(check(schemas::operation_handle(), reply.document.root()));
    return reply;
  }
};

TEST_F(Actions, EachAnswersOnceItHasEnded) {
  make_session();
  for (const auto& [action, state] : {std::pair{"pause", "paused"},
                                      {"resume", "running"},
                                      {"suspend", "suspended"},
                                      {"restore", "running"},
                                      {"wake", "running"},
                                      {"stop", "stopped"},
                                      {"start", "running"},
                                      {"checkpoint", "running"},
                                      {"kill", "stopped"}}) {
    const Reply reply = act(action);
    EXPECT_EQ(reply["operation"]["kind"].text(), fmt::format("{}_sandbox", action));
    EXPECT_EQ(reply["operation"]["result"]["action"].text(), action);
    EXPECT_EQ(reply["operation"]["result"]["state"].text(), state);
    EXPECT_EQ(reply["sandbox"]["state"].text(), state);
  }
  EXPECT_EQ(act("pause", "no JSON")["operation"]["terminal_error_code"].text(), "operation_failed");
  EXPECT_EQ(on_sandbox("POST", ":delete").status, 400);
}

TEST_F(Actions, ACheckpointCanBeReadVerifiedUsedAndDeletedButNotByAnotherTenant) {
  make_session();
  const Reply made = act("checkpoint", R"({"label":"good"})");
  const std::string id = made["operation"]["result"]["snapshot_id"].text();
  const std::string path = "/v1/snapshots/" + id;
  EXPECT_EQ(made["snapshot"].canonical(), call("GET", path).document.root().canonical());
  EXPECT_EQ(made["snapshot"]["stored_bytes"].integer(), 100);
  EXPECT_EQ(on_sandbox("GET", "/snapshots")["data"].items().at(0)["label"].text(), "good");
  EXPECT_EQ(on_sandbox("GET", "/snapshots/" + id).status, 200);
  EXPECT_EQ(act("rollback", R"({"snapshot_name":"good"})")["snapshot"]["id"].text(), id);
  EXPECT_EQ(on_sandbox("POST", ":rollback", R"({"snapshot_name":"bad"})").status, 404);

  const Reply copy = call("POST", "/v1/sandboxes", Json::object({{"snapshot", id}}).text());
  EXPECT_EQ(copy["sandbox"]["state"].text(), "running");
  sandbox = copy["sandbox_id"].text();
  EXPECT_EQ(on_sandbox("GET", "/snapshots/" + id).status, 404);
  EXPECT_TRUE(call("GET", "/v1/snapshots?sandbox_id=" + sandbox)["data"].items().empty());
  EXPECT_EQ(call("GET", "/v1/snapshots?sandbox_id=x").status, 400);

  const std::string ours = std::exchange(key, key_for("other"));
  for (const char* method : {"GET", "DELETE"}) EXPECT_EQ(call(method, path).status, 404);
  EXPECT_EQ(call("POST", path + ":verify").status, 404);
  key = ours;

  EXPECT_EQ(call("POST", path + ":verify")["ok"].boolean(), true);
  node.held.snapshots.clear();
  EXPECT_THAT(call("POST", path + ":verify")["problem"].text(), HasSubstr(id));
  EXPECT_EQ(call("DELETE", path).status, 200);
  EXPECT_EQ(call("GET", path).status, 404);
}

TEST_F(Actions, AForkHasAResultForEachChild) {
  make_session();
  EXPECT_EQ(act("fork")["operation"]["result"]["results"].items().size(), 1);
  node.calls_until_failure = 1;
  const Reply reply = act("fork", R"({"count":2})");
  std::multiset<std::string> ends;
  for (const JsonView child : reply["operation"]["result"]["results"].items()) {
    sandbox = child["sandbox_id"].text();
    ends.insert(on_sandbox("GET", "")["state"].text() + child["error"]["message"].text());
  }
  EXPECT_THAT(ends, testing::ElementsAre("failedcreate broke", "running"));
  EXPECT_EQ(on_sandbox("POST", ":fork", R"({"count":101})").status, 400);
  EXPECT_EQ(on_sandbox("POST", ":fork", R"({"resources":{"vcpu":1}})").status, 400);
}

TEST_F(Actions, OnlyASimplePolicyHasATimeout) {
  make_session();
  EXPECT_EQ(on_sandbox("GET", "")["idle_timeout"].text(), "21600s");
  const Reply set = on_sandbox("POST", ":set_timeout", R"({"timeout":"1.5m"})");
  must(check(schemas::timeout(), set.document.root()));
  EXPECT_EQ(set["idle_timeout"].text(), "90s");
  EXPECT_EQ(on_sandbox("GET", "")["expires_at"].text(), set["expires_at"].text());

  const Reply patched = on_sandbox("PATCH", "", R"({"auto_lifecycle":{}})");
  EXPECT_EQ(patched["operation"]["kind"].text(), "update_sandbox");
  EXPECT_FALSE(patched["sandbox"]["expires_at"] || patched["sandbox"]["idle_timeout"]);
  EXPECT_EQ(on_sandbox("POST", ":set_timeout", R"({"timeout":"1m"})").status, 412);
  EXPECT_EQ(on_sandbox("PATCH", "", R"({"resources":{"vcpu":1}})").status, 400);
}

TEST_F(Actions, AStreamIsToldOfASuspendAndGoesOn) {
  const auto socket = attach();
  act("suspend");
  EXPECT_EQ(next_frame(*socket),
            R"({"type":"backend_reconnecting","reason":"route_generation_changed","route_generation":1})");
  act("wake");
  EXPECT_EQ(next_frame(*socket),
            R"({"type":"backend_reconnected","route_generation":2,"current_node_id":"fake"})");
  agent->print(session, "hi\n");
  EXPECT_THAT(next_frame(*socket), HasSubstr("aGkK"));
}

}  // namespace
}  // namespace airlock::api
