// Policies with headers or a proxy, which may hold credentials of their own.
#include "control/test_network_rig.h"

namespace airlock::control {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

struct SealedPolicies : NetworkRig {
  static egress::Document holding(std::string_view token, std::string_view proxy = "192.0.2.1:1080") {
    return must(egress::parse_document(fmt::format(
        R"({{"egress":{{"default_action":"allow",)"
        R"("socks5_proxy":{{"address":"{1}","username":"me","password":"{0}-password"}},)"
        R"("header_rules":[{{"domain":"a.test","headers":[{{"name":"X-A","value":[{{"text":"{0}-text "}},)"
        R"({{"secret":"TOKEN"}}]}}]}}]}}}})",
        token, proxy)));
  }

  std::string value_of(SandboxId id) const { return node.grant(id).header_rules.at(0).headers.at(0).value; }
};

TEST_F(SealedPolicies, AreNeverStoredInTheClearAndOutliveTheServer) {
  put("TOKEN", "one");
  const SandboxId id = create_with(holding("created"));
  EXPECT_EQ(value_of(id), "created-text one");
  must(run(setting(id, holding("updated"))));
  must(run(sandboxes().fork(ours, id, {.network_policy = holding("forked")}, {})));
  settle();

  const std::string stored = stored_bytes();
  ASSERT_TRUE(stored.contains("socks5_proxy"));
  for (const char* text : {"-text", "-password"}) EXPECT_FALSE(stored.contains(text)) << text;

  crash();
  start();
  put("TOKEN", "two");
  EXPECT_TRUE(policy_of(id) == holding("updated"));
  EXPECT_EQ(value_of(id), "updated-text two");
  EXPECT_EQ(node.grant(id).socks->password, "updated-password");
  // The fork uses it too, and either may be named.
  EXPECT_THAT(run(secrets().remove(ours, "TOKEN")), FailsWith(Code::kConflict, "policy of sandbox sbx_"));
}

TEST_F(SealedPolicies, UnderAnotherMasterKeyGiveNoNetwork) {
  egress::Document policy = holding("created");
  policy.header_rules.clear();
  const SandboxId id = create_with(policy);
  crash();
  options.master_key.assign(32, 'x');
  start();
  EXPECT_FALSE(node.grant(id).policy);
  EXPECT_THAT(egress::to_public_json(policy_of(id)), Not(HasSubstr("sealed")));
}

TEST_F(SealedPolicies, AreRefusedWithoutTheirSecretOrWithAProxyThatIsOutOfReach) {
  const SandboxId id = create_with(first);
  EXPECT_THAT(run(setting(id, holding("a"))), FailsWith(Code::kInvalid, "TOKEN"));
  put("TOKEN", "one");
  EXPECT_THAT(run(setting(id, holding("a", "10.0.0.1:1080"))), FailsWith(Code::kInvalid, "private address"));
  must(run(networks().set_ceiling(ours, second)));
  EXPECT_THAT(run(setting(id, holding("a"))), FailsWith(Code::kInvalid, "ceiling"));
  EXPECT_TRUE(policy_of(id) == first);
}

}  // namespace
}  // namespace airlock::control
