#include "api/e2b/network.h"

#include <rapidcheck.h>

#include <algorithm>

#include "api/e2b/placeholders.h"
#include "model/egress/test_policies.h"

namespace airlock::api::e2b {
namespace {

using egress::pick;
using egress::Traffic;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using Words = std::vector<std::string>;

Result<Egress> read(std::string_view network, std::string_view internet = "null") {
  return read_egress(must(JsonDocument::parse(network)).root(), must(JsonDocument::parse(internet)).root());
}

egress::Grant grant_for(std::string_view network) {
  const std::vector<egress::Secret> secrets{{.name = "a", .value = "first"},
                                            {.name = "b", .value = "second"}};
  return must(egress::compile_grant(must(read(network)).policy, secrets));
}

std::string detail_of(const egress::Document& policy) {
  Json network = Json::object();
  describe_egress(policy, network);
  return network.text();
}

std::string with_header(std::string_view name, std::string_view value, std::string_view domain = "a.test") {
  const Json transform = Json::object({{"headers", Json::object({{name, value}})}});
  const Json rules = Json::object({{domain, Json::array({Json::object({{"transform", transform}})})}});
  return Json::object({{"rules", rules}}).text();
}

// E2B's rules, on text. Each range here ends at a dot, so an address is in it if it begins the same.
struct Model {
  static bool holds(std::string_view entry, std::string_view address) {
    if (entry == "0.0.0.0/0" || entry == address) return true;
    return entry.ends_with("0/24") && address.starts_with(entry.substr(0, entry.size() - 4));
  }

  static bool names(std::string_view entry, std::string_view name) {
    return entry == name || (entry.starts_with('*') && name.ends_with(entry.substr(1)));
  }

  static bool any(const Words& list, auto fits, std::string_view subject) {
    return std::ranges::any_of(list, [&](std::string_view entry) { return fits(entry, subject); });
  }

  bool allows_address(std::string_view address) const {
    return any(allow, holds, address) || (has_internet && !any(deny, holds, address));
  }

  bool allows_name(std::string_view name, uint16_t port) const {
    return (port == 80 || port == 443) && any(allow, names, name);
  }

  bool denies_all() const { return !has_internet || std::ranges::count(deny, "0.0.0.0/0") > 0; }

  Words allow;
  Words deny;
  bool has_internet = true;
};

Model any_model() {
  const auto any_range = [] {
    return pick({"203.0.113.7", "203.0.113.0/24", "192.0.2.0/24", "192.0.2.1", "0.0.0.0/0"});
  };
  Model model{.has_internet = pick({true, true, true, false})};
  for (int left = pick({0, 1, 2, 3}); left > 0; --left) model.deny.emplace_back(any_range());
  for (int left = pick({0, 1, 2}); left > 0; --left) model.allow.emplace_back(any_range());
  for (int left = model.denies_all() ? pick({0, 1, 2}) : 0; left > 0; --left)
    model.allow.emplace_back(pick({"a.test", "x.a.test", "*.a.test", "*.test", "*"}));
  return model;
}

egress::Document policy_of(const Model& model) {
  const Json network =
      Json::object({{"allowOut", Json::array_of(model.allow)}, {"denyOut", Json::array_of(model.deny)}});
  return must(read(network.text(), model.has_internet ? "true" : "false")).policy;
}

TEST(E2bLists, DecideAsAModelOfE2bDoes) {
  EXPECT_TRUE(rc::check([] {
    for (int i = 0; i < egress::kTriesInEachRun; ++i) {
      const Model model = any_model();
      const egress::Grant grant{.policy = egress::compile(policy_of(model))};
      const std::string name = egress::any_name();
      const std::string address = pick({"203.0.113.7", "203.0.113.8", "192.0.2.1", "198.51.100.1"});
      const uint16_t port = egress::any_port();
      for (const Traffic traffic : {Traffic::kStream, Traffic::kWeb, Traffic::kDatagram})
        RC_ASSERT(passes(grant, egress::dial(address, port, traffic)) == model.allows_address(address));

      // The two ways in which the gateway tries a connection that names its host.
      egress::Query resolved = egress::connection(name, port);
      resolved.address = egress::address(address);
      RC_ASSERT((passes(grant, resolved) || passes(grant, egress::dial(address, port, Traffic::kWeb))) ==
                (model.allows_name(name, port) || model.allows_address(address)));

      const bool is_open = !model.denies_all() || std::ranges::count(model.allow, "0.0.0.0/0") > 0;
      RC_ASSERT(passes(grant, egress::lookup(name)) == (is_open || model.allows_name(name, 443)));
      if (!is_open) RC_ASSERT(!passes(grant, egress::dial("2001:db8::1")));
    }
  }));
}

TEST(E2bLists, ComeBackFromDetailAndFromTheDatabaseAsTheSamePolicy) {
  EXPECT_TRUE(rc::check([] {
    const egress::Document policy = policy_of(any_model());
    RC_ASSERT(must(read(detail_of(policy))).policy == policy);
    RC_ASSERT(must(egress::parse_document(egress::to_json(policy))) == policy);
  }));
}

TEST(E2bLists, OnlyADomainOrARuleHasTlsIntercepted) {
  const auto access = [](std::string_view network, std::string_view name) {
    return egress::decide({}, grant_for(network), egress::connection(name)).access;
  };
  EXPECT_EQ(access("null", "a.test"), egress::Access::kOpen);
  EXPECT_EQ(access(R"({"denyOut":["192.0.2.1"]})", "a.test"), egress::Access::kOpen);
  EXPECT_EQ(access(R"({"allowOut":["*"],"denyOut":["0.0.0.0/0"]})", "a.test"), egress::Access::kInspected);
  EXPECT_EQ(access(with_header("X-A", "b"), "a.test"), egress::Access::kInspected);
  EXPECT_EQ(access(with_header("X-A", "b"), "b.test"), egress::Access::kOpen);
  EXPECT_EQ(access(R"({"rules":{"a.test":[]}})", "a.test"), egress::Access::kOpen);
}

TEST(E2bLists, AnAllowedAddressWinsOverADeniedRangeWhereARuleHasItsNameDialled) {
  const egress::Grant grant = grant_for(R"({"allowOut":["192.0.2.1"],"denyOut":["192.0.2.0/24"]})");
  egress::Query query = egress::connection("a.test");
  for (const auto& [address, is_allowed] :
       {std::pair{"192.0.2.1", true}, {"192.0.2.2", false}, {"2001:db8::1", false}}) {
    query.address = egress::address(address);
    EXPECT_EQ(passes(grant, query), is_allowed) << address;
  }
}

TEST(E2bLists, OpenNothingThatThePlatformOrTheCeilingCloses) {
  egress::Grant grant = grant_for(R"({"allowOut":["10.0.0.0/8","192.0.2.1"]})");
  grant.ceiling = egress::compile(egress::document_of({"all"}, {"192.0.2.1"}));
  EXPECT_FALSE(passes(grant, egress::dial("10.0.0.1")));
  EXPECT_FALSE(passes(grant, egress::dial("192.0.2.1")));
  EXPECT_FALSE(passes(grant, egress::dial("192.0.2.2", 123, Traffic::kDatagram)));
  EXPECT_TRUE(passes(grant, egress::dial("192.0.2.2")));
}

TEST(E2bOptions, ThatDoNothingAreWarnedOf) {
  const auto warnings = [](std::string_view network) { return must(read(network)).warnings; };
  for (const char* network : {R"({"allowOut":["192.0.2.1"]})", R"({"allowOut":[]})",
                              R"({"allowOut":["0.0.0.0/0"],"denyOut":["0.0.0.0/0"]})"}) {
    EXPECT_THAT(warnings(network), ElementsAre(HasSubstr("allowOut restricts nothing")));
  }
  EXPECT_THAT(warnings(R"({"dnsServers":[]})"), ElementsAre(HasSubstr("dnsServers")));
  const std::string rule = with_header("X-A", "b", "*.a.test").substr(1);
  EXPECT_THAT(warnings(R"({"allowOut":["a.test"],"denyOut":["0.0.0.0/0"],)" + rule),
              ElementsAre(HasSubstr("*.a.test has no effect")));
  EXPECT_THAT(warnings(R"({"allowOut":["x.a.test"],"denyOut":["0.0.0.0/0"],)" + rule), IsEmpty());
  EXPECT_THAT(warnings("null"), IsEmpty());
}

TEST(E2bOptions, ThatAreWrongOrUnknownAreRefusedByName) {
  for (const auto& [network, words] : std::initializer_list<std::pair<std::string, std::string_view>>{
           {"[]", "network must be an object"},
           {R"({"denyIn":["192.0.2.1"]})", "denyIn is not supported"},
           {R"({"allow_internet_access":"false"})", "true or false"},
           {R"({"allowOut":"192.0.2.1"})", "allowOut must be an array"},
           {R"({"allowOut":["a.test"]})", "0.0.0.0/0"},
           {R"({"allowOut":["https://a.test"]})", "allowOut[0] must be only a name"},
           {R"({"allowOut":["192.0.2.0/33"]})", "allowOut[0] must have a length"},
           {R"({"denyOut":["192.0.2.1","a.test"]})", "denyOut[1] must be an IP address"},
           {R"({"denyOut":[null]})", "denyOut[0]"},
           {R"({"dnsServers":["2001:db8::1"]})", "dnsServers[0] must be an IPv4"},
           {R"({"rules":{"*":[]}})", "must be for a domain"},
           {R"({"rules":{"192.0.2.1":[]}})", "must be for a domain"},
           {R"({"rules":{"a.test":[],"A.test":[]}})", "same domain"},
           {R"({"rules":{"a.test":[{},{}]}})", "at most 1"},
           {R"({"rules":{"a.test":[{"match":{"path":"/v1"}}]}})", "match is not supported"},
           {R"({"rules":{"a.test":[{"transform":{"query":{}}}]}})", "query is not supported"},
           {R"({"rules":{"a.test":[{"transform":{"headers":{"a":"","A":""}}}]}})", "twice"},
           {with_header("Host", "hunter2"), "cannot be Host"},
           {with_header("X A", "hunter2"), "header's name"},
           {with_header("X-A", "hunter2\r\nHost: b.test"), "one line"},
           {with_header("X-A", "hunter2 ${e2b.identity.tokens.aws}"), "not supported"},
           {with_header("X-A", "${e2b.secret.hunter2}"), "placeholder"},
           {with_header("X-A", "${e2b.secrets.hunter2"), "placeholder"},
           {with_header("X-A", "${e2b.secrets.hunter2 }"), "secret whose name"},
           {R"({"egressProxy":{}})", "address must be a host and a port"},
           {R"({"egressProxy":{"address":"socks5://me:hunter2@p.test:1080"}})", "no scheme"},
           {R"({"egressProxy":{"address":"p.test:1","password":"hunter2"}})", "needs a username"},
           {R"({"egressProxy":{"address":"p.test:1","tls":{}}})", "enabled is required"},
           {R"({"egressProxy":{"address":"p.test:1","tls":{"enabled":false,"serverName":"a"}}})",
            "not enabled"},
           {R"({"egressProxy":{"address":"p.test:1","tls":{"enabled":true,"caCert":"hunter2"}}})", "PEM"},
       }) {
    const auto outcome = read(network);
    ASSERT_THAT(outcome, FailsWith(Code::kInvalid, words)) << network;
    EXPECT_THAT(outcome.error().message, Not(HasSubstr("hunter2")));
  }
}

TEST(E2bOptions, HaveE2bsLimitsOnBothSides) {
  const auto numbered = [](size_t count, std::string_view form) {
    std::string all;
    for (size_t i = 0; i < count; ++i) all += (i == 0 ? "" : ",") + fmt::format(fmt::runtime(form), i);
    return all;
  };
  for (const size_t past : {0U, 1U}) {
    const std::string label(63, 'a');
    for (const std::string& network : {
             R"({"rules":{)" + numbered(10 + past, R"("a{}.test":[])") + "}}",
             R"({"rules":{"a.test":[{"transform":{"headers":{)" + numbered(20 + past, R"("a{}":"")") +
                 "}}}]}}",
             R"({"dnsServers":[)" + numbered(10 + past, R"("192.0.2.{}")") + "]}",
             with_header("a", "b", fmt::format("{}.{}.test", label, label.substr(4 - past))),
             with_header(std::string(64 + past, 'a'), "b"),
             with_header("a", std::string(2048 + past, 'b')),
             R"({"egressProxy":{"address":"p.test:1","username":")" + std::string(255 + past, 'u') + "\"}}",
         }) {
      EXPECT_EQ(read(network).has_value(), past == 0) << network;
    }
  }
}

TEST(E2bRules, TheClosestFitAppliesAloneInWhateverOrderTheyCome) {
  const egress::Grant grant = grant_for(R"({"rules":{
      "*.test": [{"transform":{"headers":{"X-Wide":"1"}}}],
      "*.A.test": [{"transform":{"headers":{"X-Narrow":" ${a} ${e2b.secrets.a}:${e2b.secrets.b}${e2b.secrets.a}"}}}],
      "x.a.test": [{}]}})");
  const auto rule_for = [&](std::string_view name, uint16_t port = 443) {
    return egress::header_rule_for(grant, egress::host(name), port);
  };
  using Header = egress::HeaderRule::Header;
  EXPECT_THAT(rule_for("a.test")->headers, ElementsAre(Header{"x-wide", "1"}));
  EXPECT_THAT(rule_for("y.x.a.test")->headers, ElementsAre(Header{"x-narrow", "${a} first:secondfirst"}));
  EXPECT_THAT(rule_for("y.x.a.test")->masks, ElementsAre("first", "second"));
  EXPECT_THAT(rule_for("x.a.test")->headers, IsEmpty());
  EXPECT_EQ(rule_for("a.example"), nullptr);
  EXPECT_EQ(rule_for("a.test", 8443), nullptr);
}

TEST(E2bRules, AValueThatIsReadIsWrittenBackTheSame) {
  EXPECT_TRUE(rc::check([] {
    std::string text;
    for (int left = pick({0, 2, 4, 8}); left > 0; --left)
      text += pick({"${e2b.secrets.a}", "${e2b.secrets.", "$", "{", "}", "${", "e2b", "a", " "});
    if (const auto parts = parse_placeholders(text)) RC_ASSERT(with_placeholders(*parts) == text);
  }));
}

TEST(E2bDetail, HasTheOptionsInOneSpellingAndNeverThePassword) {
  const egress::Document policy = must(read(R"({
      "allowOut": ["A.test", "192.0.2.9/24", "192.0.2.1/32"], "dnsServers": ["192.0.2.53"],
      "rules": {"A.test": [{"transform": {"headers": {"X-Key": "k ${e2b.secrets.a}"}}}]},
      "egressProxy": {"address": "[2001:db8::1]:1080", "username": "me", "password": "hunter2",
                      "tls": {"enabled": true, "serverName": "p.test"}}})",
                                            "false"))
                                      .policy;
  EXPECT_EQ(detail_of(policy),
            R"({"allowOut":["a.test","192.0.2.0/24","192.0.2.1"],"denyOut":["0.0.0.0/0"],)"
            R"("rules":{"a.test":[{"transform":{"headers":{"X-Key":"k ${e2b.secrets.a}"}}}]},)"
            R"("dnsServers":["192.0.2.53"],"egressProxy":{"address":"[2001:db8::1]:1080","username":"me",)"
            R"("tls":{"enabled":true,"serverName":"p.test"}}})");
  EXPECT_EQ(allows_internet(policy), std::nullopt);
  EXPECT_EQ(allows_internet(must(read("null")).policy), true);
  EXPECT_EQ(allows_internet(must(read("null", "false")).policy), false);
  EXPECT_EQ(detail_of(must(read("{}")).policy), "{}");
}

}  // namespace
}  // namespace airlock::api::e2b
