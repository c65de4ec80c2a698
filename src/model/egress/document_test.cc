#include "model/egress/document.h"

#include <rapidcheck.h>

#include <cstddef>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "base/test_support.h"
#include "model/egress/compile.h"
#include "model/egress/test_policies.h"

namespace airlock::egress {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

// The field that an error blames, or "ok".
template <typename T>
std::string blamed(const Result<T>& result) {
  if (result) return "ok";
  EXPECT_EQ(result.error().code, Code::kInvalid);
  return result.error().details.at(0).value;
}

// `rest` is further members of the document.
Result<Document> with(std::string_view allow, std::string_view deny = "", std::string_view rest = "") {
  return parse_document(
      fmt::format(R"({{"egress":{{"default_action":"deny","allow":[{}],"deny":[{}]}}{}{}}})", allow, deny,
                  rest.empty() ? "" : ",", rest),
      "");
}

std::string credential(std::string_view destination = R"("exact_host":"a.test")",
                       std::string_view binding = R"("secret":"S","scheme":"bearer")",
                       std::string_view rest = "") {
  return fmt::format(
      R"("network_credential_rules":[{{"rule_id":"r","destination":{{{}}},"credential_header_bindings":[{{{}}}]{}}}])",
      destination, binding, rest);
}

// `count` items, with "{}" in `form` replaced by each number from 1.
std::string numbered(size_t count, std::string_view form) {
  std::string all;
  for (size_t i = 1; i <= count; ++i)
    all.append(i == 1 ? "" : ",").append(fmt::format(fmt::runtime(form), i));
  return all;
}

constexpr std::string_view kHost = R"({"domain":"a.test"})";

// The database holds this form, so every later version must read it.
constexpr std::string_view kStored =
    R"({"version":"v1","egress":{"default_action":"deny","allow":[)"
    R"({"domain":"api.example.com","ports":[443],"methods":["GET"],"path_prefixes":["/v1"]},)"
    R"({"wildcard_domain":"*.xn--bcher-kva.example"},{"cidr":"203.0.113.0/24","protocol":"udp"},{"ip":"2001:db8::1"},)"
    R"({"domain":"db.example.com","protocol":"tcp","ports":[5432]},{"preset":"pypi"},)"
    R"({"preset":"github","repository":"owner/name"}],"deny":[{"domain":"bad.example.com"}]},)"
    R"("tls_interception":"on","tls_interception_exemptions":[{"domain":"pinned.example.com","port":443}],)"
    R"("network_credential_rules":[{"rule_id":"gh \"1\"","destination":{"exact_host":"github.com","port":443,)"
    R"("path_prefix":"/owner"},"credential_header_bindings":[)"
    R"({"header_name":"Authorization","secret":"TOKEN","scheme":"basic","username":"x-access-token"},)"
    R"({"header_name":"X-Key","credential_reference_id":"00112233-4455-4677-8899-aabbccddeeff"}],)"
    R"("supported_http_methods":["GET","POST"]}]})";

TEST(Documents, AreStoredInOneSpelling) {
  const Document document = must(parse_document(R"({
    "unknown": 1, "version": null,
    "egress": {"default_action": "deny", "deny": [{"domain": "bad.example.com", "ports": null}], "allow": [
      {"domain": " API.Example.com. ", "ports": [443, 443], "methods": ["get"], "path_prefixes": ["//v%31/"]},
      {"wildcard_domain": "*.Bücher.example"}, {"cidr": "203.0.113.0/24", "protocol": "udp"},
      {"cidr": "2001:DB8:0::1/128"}, {"domain": "db.example.com", "protocol": "tcp", "ports": [5432]},
      {"preset": "pypi"}, {"preset": "github", "repository": "https://github.com/owner/name.git"}]},
    "tls_interception_exemptions": [{"domain": "pinned.example.com", "ports": [443]}],
    "network_credential_rules": [{"rule_id": "gh \"1\"", "supported_http_methods": ["GET", "POST"],
      "destination": {"exact_host": "GitHub.com", "path_prefix": "/owner/"},
      "credential_header_bindings": [{"secret": "TOKEN", "scheme": "basic", "username": "x-access-token"},
        {"header_name": "X-Key", "credential_reference_id": "00112233-4455-4677-8899-aabbccddeeff"}]}]})"));
  EXPECT_EQ(to_json(document), kStored);
  EXPECT_TRUE(must(parse_stored_document(kStored)) == document);
}

TEST(Documents, ComeBackFromTheirJson) {
  EXPECT_TRUE(rc::check([] {
    Document document = any_document();
    if (pick({true, false}))
      must(add_secret(document, "S@" + any_name() + pick({"", "/v1,basic=é\"", ":22,header=X"})));
    RC_ASSERT(must(parse_stored_document(to_json(document))) == document);
    RC_ASSERT(parse_document(to_json(document)).has_value() == check_document(document).has_value());
  }));
}

struct Fault {
  std::string_view json;
  std::string_view field;
  std::string_view words;
};

TEST(Documents, WithEveryNameExemptOnOnePortCanBeReadBack) {
  const Document document = must(parse_document(
      R"({"egress":{"default_action":"allow"},"tls_interception_exemptions":[{"wildcard_domain":"*","ports":[443]}]})"));
  EXPECT_EQ(must(parse_stored_document(to_json(document))), document);
}

TEST(Documents, ThatAreMalformedAreRefusedByField) {
  for (const auto& [json, field, words] : std::initializer_list<Fault>{
           {"{", "p", "not valid JSON"},
           {"[]", "p", "an object"},
           {"{}", "p.egress", "required"},
           {R"({"egress":{}})", "p.egress.default_action", R"("allow", "deny")"},
           {R"({"egress":{"default_action":"deny","alow":[]}})", "p.egress.alow", "unknown"},
           {R"({"egress":{"default_action":"deny","allow":{}}})", "p.egress.allow", "an array"},
           {R"({"egress":{"default_action":"deny"},"version":"v2"})", "p.version", "v1"},
           {R"({"egress":{"default_action":"deny"},"tls_interception":true})", "p.tls_interception", "off"},
           {R"({"egress":{"default_action":"deny","deny":[{"preset":"npm"}]}})", "p.egress.deny[0].preset",
            "only allow"},
       }) {
    EXPECT_EQ(blamed(parse_document(json, "p")), field) << json;
    EXPECT_THAT(parse_document(json, "p"), FailsWith(Code::kInvalid, words)) << json;
  }
}

TEST(Entries, ThatAreMalformedOrUnenforceableSayWhatToWrite) {
  for (const auto& [json, field, words] : std::initializer_list<Fault>{
           {"null", "", "required"},
           {R"("a.test")", "", "an object"},
           {"{}", "", "exactly one"},
           {R"({"domain":"a.test","ip":"192.0.2.1"})", "", "exactly one"},
           {R"({"domain":"a.test","port":443})", ".port", R"("ports")"},
           {R"({"domain":7})", ".domain", "a string"},
           {R"({"domain":""})", ".domain", "such as example.com"},
           {R"({"domain":"*"})", ".domain", "default_action"},
           {R"({"wildcard_domain":"*."})", ".wildcard_domain", "default_action"},
           {R"({"wildcard_domain":"a.*.test"})", ".wildcard_domain", "*.example.com"},
           {R"({"wildcard_domain":"a.test"})", ".wildcard_domain", R"("*.a.test")"},
           {R"({"domain":"*.a.test"})", ".domain", R"({"wildcard_domain":"*.a.test"})"},
           {R"({"domain":"192.0.2.1"})", ".domain", R"({"ip":"192.0.2.1"})"},
           {R"({"domain":"a.test:8443"})", ".domain", R"({"domain":"a.test","ports":[8443]})"},
           {R"({"domain":"https://A.test/v1/?q"})", ".domain",
            R"({"domain":"a.test","ports":[443],"path_prefixes":["/v1"]})"},
           {R"({"ip":"a.test"})", ".ip", R"({"domain":"a.test"})"},
           {R"({"ip":"192.0.2.0/24"})", ".ip", R"({"cidr":"192.0.2.0/24"})"},
           {R"({"ip":"192.0.2.01"})", ".ip", "an address or a range"},
           {R"({"cidr":"192.0.2.1/24"})", ".cidr", "write 192.0.2.0/24"},
           {R"({"domain":"a.test","ports":[]})", ".ports", "leave it out"},
           {R"({"domain":"a.test","ports":[1,0]})", ".ports[1]", "1 to 65535"},
           {R"({"domain":"a.test","ports":[65535,65536]})", ".ports[1]", "1 to 65535"},
           {R"({"domain":"a.test","ports":["443"]})", ".ports[0]", "a number"},
           {R"({"domain":"a.test","protocol":""})", ".protocol", R"("http", "tcp", "udp")"},
           {R"({"domain":"a.test","methods":["GET,HEAD"]})", ".methods[0]", "one HTTP method"},
           {R"({"domain":"a.test","path_prefixes":["v1"]})", ".path_prefixes[0]", "begins with '/'"},
           {R"({"domain":"a.test","path_prefixes":["/v1?a"]})", ".path_prefixes[0]", "query"},
           {R"({"domain":"a.test","path_prefixes":["/a b"]})", ".path_prefixes[0]", "%20"},
           {R"({"domain":"a.test","path_prefixes":["/v1*"]})", ".path_prefixes[0]", "whole segment"},
           {R"({"domain":"a.test","path_prefixes":["/a/..;"]})", ".path_prefixes[0]", "disguise"},
           {R"({"domain":"a.test","protocol":"tcp"})", "", "its ports"},
           {R"({"domain":"a.test","protocol":"udp"})", "", "write an address"},
           {R"({"domain":"a.test","protocol":"tcp","ports":[1],"methods":["GET"]})", "", "no methods"},
           {R"({"ip":"192.0.2.1","path_prefixes":["/a"]})", "", "need a name"},
           {R"({"ip":"192.0.2.1","protocol":"http"})", "", "need a name"},
           {R"({"preset":"pip"})", ".preset", R"("pypi")"},
           {R"({"preset":"pypi","ports":[1]})", ".ports", "unknown"},
           {R"({"preset":"pypi","repository":"a/b"})", ".repository", "only for"},
           {R"({"preset":"github","repository":"a/*"})", ".repository", "owner/name"},
           {R"({"preset":"github","repository":"a/.."})", ".repository", "owner/name"},
       }) {
    const auto result = with(fmt::format("{},{}", kHost, json));
    EXPECT_EQ(blamed(result), fmt::format("egress.allow[1]{}", field)) << json;
    EXPECT_THAT(result, FailsWith(Code::kInvalid, words)) << json;
  }
}

TEST(Entries, ForMethodsOrPathsAreRefusedWhereTheyCouldNotBeSeen) {
  constexpr std::string_view kOff = R"("tls_interception":"off")";
  constexpr std::string_view kNarrow = R"({"wildcard_domain":"*.a.test","ports":[443],"methods":["GET"]})";
  const auto exempt = [](std::string_view entry) {
    return fmt::format(R"("tls_interception_exemptions":[{{{}}}])", entry);
  };
  EXPECT_EQ(blamed(with(kHost, kHost, kOff)), "ok");
  EXPECT_EQ(blamed(with(kNarrow, "", kOff)), "egress.allow[0]");
  EXPECT_EQ(blamed(with("", kNarrow, kOff)), "egress.deny[0]");
  EXPECT_EQ(blamed(with(R"({"preset":"npm"})", "", kOff)), "egress.allow[0]");
  EXPECT_EQ(blamed(with(R"({"preset":"pypi"})", "", exempt(R"("domain":"pypi.org")"))), "egress.allow[0]");
  for (const char* entry : {R"("domain":"x.a.test","port":443)", R"("wildcard_domain":"*.test")",
                            R"("wildcard_domain":"*.a.test")", R"("wildcard_domain":"*.x.a.test")"}) {
    EXPECT_THAT(with(kNarrow, "", exempt(entry)), FailsWith(Code::kInvalid, "tls_interception_exemptions[0]"))
        << entry;
  }
  for (const char* entry :
       {R"("domain":"a.test")", R"("domain":"x.a.test","port":8443)", R"("ip":"192.0.2.1")"}) {
    EXPECT_EQ(blamed(with(kNarrow, "", exempt(entry))), "ok") << entry;
  }
  EXPECT_EQ(blamed(with(R"({"domain":"x.a.test","protocol":"tcp","ports":[443]})", kNarrow)),
            "egress.deny[0]");
  EXPECT_EQ(blamed(with(R"({"domain":"x.a.test","protocol":"tcp","ports":[22]})", kNarrow)), "ok");
}

TEST(PolicyLimits, HoldOnBothSides) {
  for (const size_t over : {0U, 1U}) {
    const auto expect = [&](const Result<Document>& result, std::string_view field) {
      EXPECT_EQ(blamed(result), over == 0 ? "ok" : field);
    };
    const auto listing = [](std::string_view key, const std::string& items) {
      return with(fmt::format(R"({{"domain":"a.test","{}":[{}]}})", key, items));
    };
    constexpr std::string_view kEach = R"({{"domain":"host-{}.example.com"}})";
    expect(with(numbered(kMostRules + over, kEach), numbered(kMostRules, kEach)), "egress.allow");
    expect(with("", numbered(kMostRules + over, kEach)), "egress.deny");
    expect(listing("ports", numbered(kMostPorts + over, "{}")), "egress.allow[0].ports");
    expect(listing("methods", numbered(kMostMethods + over, R"("M{}")")), "egress.allow[0].methods");
    expect(listing("path_prefixes", numbered(kMostPathPrefixes + over, R"("/{}")")),
           "egress.allow[0].path_prefixes");
    expect(listing("path_prefixes", "\"/" + std::string(kLongestPathPrefix - 1 + over, 'a') + '"'),
           "egress.allow[0].path_prefixes[0]");

    Document secrets;
    for (size_t i = 0; i < kMostBindings + over; ++i) must(add_secret(secrets, "S@a.test"));
    EXPECT_EQ(blamed(check_document(secrets, "")), over == 0 ? "ok" : "network_credential_rules");
  }
}

TEST(PolicyLimits, CountAllOfAPolicyWithItsPresetsSpelledOut) {
  const std::string long_rule =
      R"({{"domain":"a.test","path_prefixes":["/{}/)" + std::string(500, 'a') + R"("]}})";
  EXPECT_EQ(blamed(with(numbered(290, long_rule))), "ok");
  EXPECT_EQ(blamed(with(numbered(300, long_rule))), "egress");
  EXPECT_EQ(blamed(with(numbered(300, R"({{"preset":"github","repository":"owner/name{}"}})"))), "egress");
}

TEST(CredentialRules, ThatCouldNeverTakeEffectAreRefused) {
  const std::string under_v1 =
      credential(R"("exact_host":"a.test","path_prefix":"/v1/*/x")", R"("secret":"S","scheme":"bearer")",
                 R"(,"supported_http_methods":["POST","PUT"])");
  const auto verdict = [&](Rules allow, Rules deny = {}) {
    Document document = document_of(allow, deny);
    document.credential_rules = must(with(kHost, "", under_v1)).credential_rules;
    return blamed(check_document(document, ""));
  };
  for (const char* allow : {"all", "*.test", "a.test:443", "PUT a.test", "a.test/v1", "a.test/*/b/x/y"}) {
    EXPECT_EQ(verdict({"GET a.test", allow}), "ok") << allow;
  }
  for (const char* allow :
       {"b.test", "*.a.test", "0.0.0.0/0", "a.test:8443", "GET a.test", "a.test/v2", "a.test/v1/b/y"}) {
    EXPECT_EQ(verdict({allow}), "network_credential_rules[0]") << allow;
  }
  for (const char* deny : {"a.test:80", "POST a.test", "a.test/v1/b", "a.test/v1/*/x/y"}) {
    EXPECT_EQ(verdict({"all"}, {deny}), "ok") << deny;
  }
  for (const char* deny : {"*.test", "a.test:443", "POST,PUT a.test", "a.test/V1"}) {
    EXPECT_EQ(verdict({"all"}, {deny}), "network_credential_rules[0]") << deny;
  }
  EXPECT_EQ(verdict({"a.test", "tcp://a.test:22"}), "ok");
  EXPECT_EQ(verdict({"a.test", "tcp://*.test:443"}), "network_credential_rules[0]");
  EXPECT_THAT(with(kHost, "", under_v1 + R"(,"tls_interception":"off")"),
              FailsWith(Code::kInvalid, "needs tls_interception"));
  EXPECT_THAT(with(kHost, "", under_v1 + R"(,"tls_interception_exemptions":[{"wildcard_domain":"*.test"}])"),
              FailsWith(Code::kInvalid, "exemptions[0]"));
}

TEST(CredentialRules, MustLeaveSomeRequestThatTheCeilingAllowsToo) {
  Document document = document_of({"GET a.test/v1", "POST a.test/v2"});
  must(add_secret(document, "S@a.test"));
  const auto under = [&](Rules allow) {
    return blamed(check_credentials_pass(document, compile(document_of(allow)), ""));
  };
  EXPECT_EQ(under({"all"}), "ok");
  EXPECT_EQ(under({"POST *.test/*/x"}), "ok");
  EXPECT_EQ(under({"POST a.test/v1"}), "network_credential_rules[0]");
  EXPECT_EQ(under({"b.test"}), "network_credential_rules[0]");
  EXPECT_EQ(blamed(check_ceiling(document)), "network_credential_rules");
  EXPECT_EQ(blamed(check_ceiling(document_of({"pypi"}))), "ok");
}

TEST(CredentialRules, ThatAreMalformedAreRefusedByField) {
  for (const auto& [json, field, words] : std::initializer_list<Fault>{
           {R"("secret":"S")", ".header_name", "required"},
           {R"("header_name":"X")", "", "exactly one"},
           {R"("header_name":"X","credential_reference_id":"S")", ".credential_reference_id", "UUID"},
           {R"("header_name":"X","secret":"a b")", ".secret", "letters"},
           {R"("header_name":"X: y\r\nZ","secret":"S")", ".header_name", "a header's name"},
           {R"("header_name":"x","secret":"S","value":"v")", ".value", "unknown"},
           {R"("scheme":"basic","secret":"S")", ".username", "required"},
           {R"("scheme":"basic","secret":"S","username":"a:b")", ".username", "':'"},
           {R"("scheme":"bearer","secret":"S","username":"a")", ".username", "only for"},
       }) {
    const auto result = with(kHost, "", credential(R"("exact_host":"a.test")", json));
    EXPECT_EQ(blamed(result),
              fmt::format("network_credential_rules[0].credential_header_bindings[0]{}", field));
    EXPECT_THAT(result, FailsWith(Code::kInvalid, words)) << json;
  }
  for (const char* header : {"Host", "content-length", "Transfer-Encoding", "Connection", "Upgrade", "TE",
                             "Proxy-Authorization", "Space-Credential", "X-Space-Id", "Accept-Encoding"}) {
    const std::string binding = fmt::format(R"("secret":"S","header_name":"{}")", header);
    EXPECT_THAT(with(kHost, "", credential(R"("exact_host":"a.test")", binding)),
                FailsWith(Code::kInvalid, "cannot be"));
  }
  EXPECT_THAT(with(kHost, "", credential(R"("exact_host":"*.test")")),
              FailsWith(Code::kInvalid, "no wildcard"));
  EXPECT_THAT(with(kHost, "", credential(R"("exact_host":"https://a.test/v1")")),
              FailsWith(Code::kInvalid, R"({"exact_host":"a.test","port":443,"path_prefix":"/v1"})"));

  Document twice = must(with(kHost, "", credential()));
  twice.credential_rules.push_back(twice.credential_rules.front());
  EXPECT_EQ(blamed(check_document(twice, "")), "network_credential_rules[1].rule_id");
  twice.credential_rules.front().bindings.push_back({.header = "AUTHORIZATION", .secret = "T"});
  EXPECT_THAT(check_document(twice), FailsWith(Code::kInvalid, "bound twice"));
}

TEST(Credentials, CarryEachFormOfTheirSecretAsAMask) {
  Document document = must(parse_document(kStored));
  must(add_secret(document, "TOKEN@a.test"));
  const Uuid id = Uuid::parse("00112233-4455-4677-8899-aabbccddeeff").value();
  EXPECT_TRUE(secrets_of(document) == (std::vector<SecretRef>{"TOKEN", id}));

  std::vector<Secret> secrets{{.name = "TOKEN", .value = "t0k"}};
  EXPECT_EQ(blamed(compile_credentials(document, secrets, "")),
            "network_credential_rules[0].credential_header_bindings[1].credential_reference_id");
  secrets.push_back({.id = id, .name = "KEY", .value = "k3y"});
  const auto credentials = must(compile_credentials(document, secrets));
  ASSERT_EQ(credentials.size(), 3U);
  EXPECT_EQ(credentials[0].header, "authorization");
  EXPECT_EQ(credentials[0].value, "Basic eC1hY2Nlc3MtdG9rZW46dDBr");
  EXPECT_THAT(credentials[0].masks, ElementsAre("t0k", "eC1hY2Nlc3MtdG9rZW46dDBr"));
  EXPECT_EQ(credentials[1].value, "k3y");
  EXPECT_EQ(credentials[2].value, "Bearer t0k");
}

TEST(Secrets, MustFitInAHeaderAndAreNeverShown) {
  EXPECT_TRUE(check_secret_value(std::string(kLongestSecret, 'a')));
  EXPECT_TRUE(check_secret_value("Bearer é"));
  EXPECT_FALSE(check_secret_value(""));
  const std::string value = "hunter2";
  for (const std::string& bad : {value + '\n', value + "\rX", value + '\0', value + '\t', value + ' ',
                                 ' ' + value, value + std::string(kLongestSecret + 1 - value.size(), 'a')}) {
    ASSERT_EQ(blamed(check_secret_value(bad)), "value");
    EXPECT_THAT(check_secret_value(bad).error().message, Not(HasSubstr(value)));
  }
  EXPECT_TRUE(check_secret_name("_a.b-C9"));
  EXPECT_TRUE(check_secret_name(std::string(kLongestSecretName, 'a')));
  EXPECT_FALSE(check_secret_name(std::string(kLongestSecretName + 1, 'a')));
  for (const char* name : {"", "..", "-a", "a/b", "a@b"}) EXPECT_FALSE(check_secret_name(name)) << name;
}

}  // namespace
}  // namespace airlock::egress
