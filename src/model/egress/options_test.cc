// The members of `egress` beside its lists.
#include <string>
#include <string_view>

#include "model/egress/test_policies.h"

namespace airlock::egress {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

Result<Document> with(std::string_view members, std::string_view rest = "") {
  return parse_document(fmt::format(R"({{"egress":{{"default_action":"deny",{}}}{}}})", members, rest), "");
}

std::string headers(std::string_view value, std::string_view target = R"("domain":"a.test")") {
  return fmt::format(R"("header_rules":[{{{},"headers":[{{"name":"X-A","value":[{}]}}]}}])", target, value);
}

// The database holds this form, so every later version must read it.
constexpr std::string_view kStored =
    R"({"version":"v1","egress":{"default_action":"deny","allow":[{"wildcard_domain":"*","ports":[443]}],"deny":[],)"
    R"("udp_default_action":"allow","precedence":"allow","refusals":"reset","resolvers":["192.0.2.53"],)"
    R"("socks5_proxy":{"address":"p.test:1080","username":"me","password":"hunter2","tls":{"server_name":"192.0.2.1"}},)"
    R"("header_rules":[{"wildcard_domain":"*.a.test","headers":[{"name":"X-A","value":[{"text":"k "},{"secret":"S"}]}]}]},)"
    R"("tls_interception":"on","tls_interception_exemptions":[],"network_credential_rules":[]})";

TEST(Options, AreWrittenAsTheyWereReadButForThePasswordInAReply) {
  const Document document = must(parse_document(kStored));
  EXPECT_EQ(to_json(document), kStored);
  EXPECT_THAT(to_public_json(document), Not(HasSubstr("hunter2")));
}

TEST(Options, AtTheirDefaultsLeaveNoTrace) {
  EXPECT_EQ(to_json(must(with(R"("udp_default_action":"deny","precedence":"deny","refusals":"explain")"))),
            to_json(Document{}));
}

TEST(Options, OnlyAStoredDocumentCanBeSealed) {
  const std::string json = to_json(Document{.sealed = "abc"});
  EXPECT_EQ(must(parse_stored_document(json)).sealed, "abc");
  EXPECT_EQ(must(parse_document(json)).sealed, "");
}

TEST(Options, ThatCannotBeEnforcedAreRefused) {
  const std::string text = R"({"text":"b"})";
  EXPECT_THAT(with(R"("allow":[{"wildcard_domain":"*"}])"), FailsWith(Code::kInvalid, "default_action"));
  EXPECT_THAT(with(R"("precedence":"first")"), FailsWith(Code::kInvalid, "egress.precedence"));
  EXPECT_THAT(with(R"("socks5_proxy":{"address":"p.test"})"), FailsWith(Code::kInvalid, "a port"));
  EXPECT_THAT(with(headers(text, R"("ip":"192.0.2.1")")), FailsWith(Code::kInvalid, "unknown"));
  EXPECT_THAT(with(headers(R"({"text":"a\n"})")), FailsWith(Code::kInvalid, "headers[0].value"));
  EXPECT_THAT(with(R"("header_rules":[{"domain":"a.test"},{"domain":"A.test"}])"),
              FailsWith(Code::kInvalid, "same names"));
  EXPECT_THAT(with(headers(text), R"(,"tls_interception":"off")"),
              FailsWith(Code::kInvalid, "tls_interception"));
  EXPECT_THAT(with(headers(text, R"("wildcard_domain":"*.test")"),
                   R"(,"tls_interception_exemptions":[{"domain":"a.test"}])"),
              FailsWith(Code::kInvalid, "exemptions[0]"));
}

TEST(Options, ACeilingHasOnlyThoseThatSayWhatIsAllowed) {
  must(check_ceiling(must(with(R"("udp_default_action":"allow","precedence":"allow")"))));
  for (const std::string& member : {headers(""),
                                    {R"("refusals":"reset")"},
                                    {R"("resolvers":[])"},
                                    {R"("socks5_proxy":{"address":"p.test:1"})"}}) {
    EXPECT_THAT(check_ceiling(must(with(member))), FailsWith(Code::kInvalid, "ceiling")) << member;
  }
}

TEST(Options, HeadersNeedTheirSecretsAndMustFitOnceFilledIn) {
  Document document = must(with(headers(R"({"secret":"S"})")));
  EXPECT_EQ(secrets_of(document), std::vector<SecretRef>{"S"});
  EXPECT_THAT(compile_grant(document, {}), FailsWith(Code::kInvalid, "secret S, which does not exist"));

  const std::vector<Secret> secrets{{.name = "S", .value = std::string(kLongestSecret, 's')}};
  auto& value = document.header_rules[0].headers[0].value;
  value.assign(kMostFilledBytes / kLongestSecret - 2, {.is_secret = true, .text = "S"});
  value.push_back({.text = std::string(kLongestSecret - std::string_view{"X-A"}.size(), 't')});
  EXPECT_TRUE(compile_grant(document, secrets));
  value.back().text += 't';
  EXPECT_THAT(compile_grant(document, secrets), FailsWith(Code::kInvalid, "bytes of headers"));
}

TEST(Options, BehindTheOperatorsProxyOnlyARuleLetsUdpOut) {
  Grant grant = grant_of({"udp://192.0.2.1"});
  grant.policy->allows_udp_by_default = true;
  const Platform proxied{.proxy = Proxy{}};
  EXPECT_TRUE(passes(grant, dial("192.0.2.2", 443, Traffic::kDatagram)));
  EXPECT_FALSE(decide(proxied, grant, dial("192.0.2.2", 443, Traffic::kDatagram)));
  EXPECT_TRUE(decide(proxied, grant, dial("192.0.2.1", 443, Traffic::kDatagram)));
}

TEST(Intermediaries, NeedNoRuleButPassEveryOtherCheck) {
  const auto rule_for = [](const Grant& grant, Host proxy) {
    const Verdict verdict = decide({}, grant, query_for({.host = std::move(proxy), .port = 1080}));
    return verdict ? "allowed" : verdict.rule;
  };
  Grant grant = grant_of({}, {"192.0.2.2", "b.test"});
  EXPECT_EQ(rule_for(grant, address("192.0.2.1")), "allowed");
  EXPECT_EQ(rule_for(grant, host("a.test")), "allowed");
  EXPECT_EQ(rule_for(grant, address("192.0.2.2")), "egress.deny[0]");
  EXPECT_EQ(rule_for(grant, host("b.test")), "egress.deny[1]");
  EXPECT_EQ(rule_for(grant, address("10.0.0.1")), "platform: private address");
  grant.ceiling = compile(document_of({"a.test", "tcp://c.test:1080"}));
  EXPECT_EQ(rule_for(grant, host("a.test")), "ceiling: default_action");
  EXPECT_EQ(rule_for(grant, host("c.test")), "allowed");
}

}  // namespace
}  // namespace airlock::egress
