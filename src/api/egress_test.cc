// Network policies, the ceiling, secrets and the egress log.
#include "api/test_rig.h"

namespace airlock::api {
namespace {

using testing::HasSubstr;
using testing::Not;

std::string allowing(std::string_view domain) {
  return fmt::format(R"({{"egress":{{"default_action":"deny","allow":[{{"domain":"{}"}}]}}}})", domain);
}

constexpr const char* kWithSecret = R"({"egress":{"default_action":"deny","allow":[{"domain":"a.test"}]},
    "network_credential_rules":[{"rule_id":"r","destination":{"exact_host":"a.test"},
      "credential_header_bindings":[{"secret":"TOKEN","scheme":"bearer"}]}]})";

// "STATUS FIELD".
std::string blame(const Reply& reply) {
  for (const JsonView detail : reply["details"].items()) {
    if (detail["key"].string() == "field") return fmt::format("{} {}", reply.status, detail["value"].text());
  }
  return std::to_string(reply.status);
}

class EgressTest : public ApiTest {
 protected:
  EgressTest() { sandbox = create_with(allowing("a.test"))["sandbox_id"].text(); }

  Reply create_with(std::string_view policy) {
    return call("POST", "/v1/sandboxes", fmt::format(R"({{"template":"base","network_policy":{}}})", policy));
  }

  std::string at(std::string_view rest) const { return fmt::format("/v1/sandboxes/{}{}", sandbox, rest); }
  SandboxId id() const { return must(SandboxId::parse(sandbox)); }

  Reply change(std::string_view how) {
    return call("PATCH", at(""), fmt::format(R"({{"network_policy":{}}})", how));
  }
  Reply set(std::string_view policy) {
    return change(fmt::format(R"({{"mode":"set","policy":{}}})", policy));
  }
  Reply put_token(std::string_view value) {
    return call("PUT", "/v1/secrets/TOKEN", Json::object({{"value", value}}).text());
  }

  void refuse(std::string host) {
    node.decide(id(),
                {.kind = egress::Decision::Kind::kDns, .host = std::move(host), .rule = "default_action"});
  }

  http::Peer follow(std::string_view headers = "") {
    return http::Peer{web, fmt::format("{}Accept: text/event-stream\r\n{}\r\n",
                                       head("GET", at("/egress-log"), key, 0), headers)};
  }
};

TEST_F(EgressTest, APolicyIsInForceByTheReplyAndReadsBackNormalised) {
  const Reply before = call("GET", at("/network-policy"));
  EXPECT_EQ(set(allowing("B.Test."))["operation"]["state"].text(), "succeeded");
  EXPECT_EQ(std::get<egress::Hostname>(node.grant(id()).policy.value().rules.at(0).target).text(), "b.test");
  const Reply after = call("GET", at("/network-policy"));
  EXPECT_EQ(after["egress"]["allow"].items().at(0)["domain"].text(), "b.test");
  EXPECT_NE(after.headers.get("ETag"), before.headers.get("ETag"));

  EXPECT_EQ(change(R"({"mode":"inherit_template_default"})").status, 202);
  EXPECT_EQ(node.grant(id()).policy, std::nullopt);
  EXPECT_EQ(call("GET", at("/network-policy")).status, 404);
}

TEST_F(EgressTest, ABadPolicyIs400NamesItsRuleAndChangesNothing) {
  const egress::Grant grant = node.grant(id());
  const Reply before = call("GET", at("/network-policy"));
  for (const auto& [policy, field] : std::initializer_list<std::pair<const char*, const char*>>{
           {R"("deny")", "network_policy"},
           {R"({"egress":{"default_action":"deny","allow":[{"domain":"b.test"},{"domain":7}]}})",
            "network_policy.egress.allow[1].domain"},
           {R"({"egress":{"default_action":"allow","deny":[{"cidr":"203.0.113.1/24"}]}})",
            "network_policy.egress.deny[0].cidr"},
           {R"({"egress":{"default_action":"allow","deny":[{"domain":"b.test"}],"deny":[]}})", "body"},
           {kWithSecret,
            "network_policy.network_credential_rules[0].credential_header_bindings[0].secret"}}) {
    const std::string expected = fmt::format("400 {}", field);
    EXPECT_EQ(blame(set(policy)), expected);
    EXPECT_EQ(blame(create_with(policy)), expected);
    EXPECT_EQ(blame(call("POST", at(":fork"), fmt::format(R"({{"network_policy":{}}})", policy))), expected);
  }
  EXPECT_EQ(blame(change(allowing("b.test"))), "422 network_policy.mode");
  EXPECT_EQ(blame(change(R"({"mode":"set"})")), "400 network_policy.policy");
  EXPECT_EQ(blame(change(R"({"mode":"inherit_template_default","policy":{}})")), "400 network_policy.policy");
  EXPECT_EQ(call("GET", at("/network-policy")).headers.get("ETag"), before.headers.get("ETag"));
  EXPECT_EQ(node.grant(id()), grant);
  EXPECT_EQ(node.launches.size(), 1);
}

TEST_F(EgressTest, TheCeilingIsInForceByTheReplyAndTakesNoCredential) {
  EXPECT_EQ(call("GET", "/v1/network-ceiling").status, 404);
  const Reply put = call("PUT", "/v1/network-ceiling", allowing("B.test"));
  EXPECT_EQ(put.status, 200);
  EXPECT_NE(node.grant(id()).ceiling, std::nullopt);
  EXPECT_EQ(blame(call("PUT", "/v1/network-ceiling", kWithSecret)), "400 network_credential_rules");
  EXPECT_EQ(blame(call("PUT", "/v1/network-ceiling", allowing("b..test"))), "400 egress.allow[0].domain");
  EXPECT_EQ(call("GET", "/v1/network-ceiling").document.root().json(), put.document.root().json());
  EXPECT_EQ(call("DELETE", "/v1/network-ceiling").status, 204);
  EXPECT_EQ(node.grant(id()).ceiling, std::nullopt);
}

TEST_F(EgressTest, ASecretReachesTheGatewayAndNoReply) {
  EXPECT_EQ(put_token("hunter1").status, 201);
  EXPECT_EQ(set(kWithSecret).status, 202);
  const Reply rotated = put_token("hunter2");
  EXPECT_EQ(rotated.status, 200);
  EXPECT_EQ(rotated["version"].integer(), 2);
  EXPECT_EQ(node.grant(id()).credentials.at(0).value, "Bearer hunter2");

  const Reply bad = put_token("hunter3\r\nHost: b.test");
  EXPECT_EQ(blame(bad), "400 value");
  for (const Reply& reply :
       {rotated, bad, call("PUT", "/v1/secrets/TOKEN", R"({"value":hunter4})"), call("GET", "/v1/secrets"),
        call("GET", "/v1/secrets/TOKEN"), call("GET", at("")), call("GET", at("/network-policy"))}) {
    EXPECT_THAT(reply.document.root().json(), Not(HasSubstr("hunter")));
  }
}

TEST_F(EgressTest, ASecretCanBeDeletedOnlyOnceNoPolicyUsesIt) {
  put_token("hunter1");
  set(kWithSecret);
  EXPECT_EQ(call("DELETE", "/v1/secrets/TOKEN").status, 412);
  set(allowing("a.test"));
  EXPECT_EQ(call("DELETE", "/v1/secrets/TOKEN").status, 204);
  EXPECT_EQ(call("GET", "/v1/secrets/TOKEN").status, 404);
  EXPECT_THAT(call("POST", "/v1/credential-references")["message"].text(), HasSubstr("/v1/secrets"));
}

TEST_F(EgressTest, AnotherTenantSeesUsesAndChangesNothing) {
  put_token("hunter1");
  set(kWithSecret);
  call("PUT", "/v1/network-ceiling", allowing("a.test"));
  const egress::Grant grant = node.grant(id());

  key = key_for("other");
  EXPECT_TRUE(call("GET", "/v1/secrets")["data"].items().empty());
  EXPECT_EQ(call("GET", "/v1/secrets/TOKEN").status, 404);
  EXPECT_EQ(call("DELETE", "/v1/secrets/TOKEN").status, 404);
  EXPECT_EQ(create_with(kWithSecret).status, 400);
  EXPECT_EQ(call("GET", "/v1/network-ceiling").status, 404);
  EXPECT_EQ(set(allowing("b.test")).status, 404);
  EXPECT_THAT(follow().read_until("not_found"), HasSubstr("HTTP/1.1 404"));
  EXPECT_EQ(put_token("hunter2").status, 201);
  EXPECT_EQ(call("DELETE", "/v1/network-ceiling").status, 204);
  EXPECT_EQ(node.grant(id()), grant);
}

TEST_F(EgressTest, TheLogIsFreshAndPaged) {
  for (const char* host : {"b.test", "c.test", "d.test"}) refuse(host);
  const Reply first = call("GET", at("/egress-log?limit=2"));
  EXPECT_EQ(first["data"].items().size(), 2);
  for (const char* name : {"after", "cursor"}) {
    const Reply rest = call("GET", at(fmt::format("/egress-log?{}={}", name, first["next_cursor"].text())));
    ASSERT_EQ(rest["data"].items().size(), 1);
    EXPECT_THAT(rest["data"].json(),
                HasSubstr(R"("kind":"dns","outcome":"refused","host":"d.test","port":null)"));
    EXPECT_FALSE(rest["next_cursor"]);
  }
  EXPECT_EQ(blame(call("GET", at("/egress-log?after=-1"))), "400 after");
  EXPECT_THAT(call("GET", at("/egress-suggestion")).document.root().json(), HasSubstr("d.test"));
}

TEST_F(EgressTest, AFollowerGoesOnFromItsLastEventUntilTheSandboxIsGone) {
  refuse("b.test");
  refuse("c.test");
  http::Peer follower = follow("Last-Event-ID: 1\r\n");
  EXPECT_THAT(follower.read_until("c.test"),
              AllOf(HasSubstr("event: decision"), HasSubstr("id: 2"), Not(HasSubstr("b.test"))));
  refuse("d.test");
  let_the_server_work();
  web.advance(1s);
  follower.read_until("d.test");
  call("DELETE", at(""));
  web.advance(1s);
  EXPECT_THAT(follower.read_until("\r\n0\r\n\r\n"), Not(HasSubstr("event: error")));
}

TEST_F(EgressTest, AFollowerIsToldThatTheServerIsStopping) {
  http::Peer follower = follow();
  follower.read_until("text/event-stream");
  api->end_streams();
  EXPECT_THAT(follower.read_until("\r\n0\r\n\r\n"),
              AllOf(HasSubstr("event: error"), HasSubstr("is stopping")));
}

}  // namespace
}  // namespace airlock::api
