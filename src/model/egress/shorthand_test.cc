// The short forms that go into a policy, and the policy that comes out of a log.
#include "model/egress/shorthand.h"

#include <rapidcheck.h>

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "base/test_support.h"
#include "model/egress/spelling.h"
#include "model/egress/suggest.h"
#include "model/egress/test_policies.h"

namespace airlock::egress {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using Pairs = std::initializer_list<std::pair<std::string_view, std::string_view>>;
using enum Decision::Kind;

std::vector<std::string> rules_of(const Document& document) {
  std::vector<std::string> rules;
  for (const Allowance& allowance : document.allow) {
    for (std::string& rule : to_shorthand(allowance)) rules.push_back(std::move(rule));
  }
  return rules;
}

TEST(Shorthand, MeansWhatItLooksLikeAndComesBackFromItsOwnSpelling) {
  for (const auto& [rule, json] : Pairs{
           {" Example.COM. ", R"({"domain":"example.com"})"},
           {"intranet.", R"({"domain":"intranet"})"},
           {"*.bücher.example:8443", R"({"wildcard_domain":"*.xn--bcher-kva.example","ports":[8443]})"},
           {"HTTPS://a.test/v1/?q=a@b#c", R"({"domain":"a.test","ports":[443],"path_prefixes":["/v1"]})"},
           {"http://a.test/", R"({"domain":"a.test","ports":[80]})"},
           {"wss://a.test:8443", R"({"domain":"a.test","ports":[8443]})"},
           {"get, HEAD  a.test/24",
            R"({"domain":"a.test","methods":["GET","HEAD"],"path_prefixes":["/24"]})"},
           {"tcp://db:5432", R"({"domain":"db","protocol":"tcp","ports":[5432]})"},
           {"203.0.113.0/24", R"({"cidr":"203.0.113.0/24"})"},
           {"udp://203.0.113.7:123", R"({"ip":"203.0.113.7","protocol":"udp","ports":[123]})"},
           {"https://203.0.113.7/", R"({"ip":"203.0.113.7","protocol":"tcp","ports":[443]})"},
           {"2001:db8::1:443", R"({"ip":"2001:db8::1:443"})"},
           {"[2001:db8::1]:443", R"({"ip":"2001:db8::1","ports":[443]})"},
           {"tcp://2001:db8::/32:443", R"({"cidr":"2001:db8::/32","protocol":"tcp","ports":[443]})"},
       }) {
    const Document document = document_of({rule});
    EXPECT_EQ(to_json(std::get<Destination>(document.allow.at(0))), json);
    EXPECT_TRUE(document_of({rules_of(document).at(0)}) == document) << rule;
  }
  EXPECT_THAT(rules_of(document_of({"PyPI", "pypi", "github:a/b.git"})), ElementsAre("pypi", "github:a/b"));
  EXPECT_TRUE(document_of({"all"}).allows_by_default);
  EXPECT_FALSE(document_of({"all"}, {"all"}).allows_by_default);
}

TEST(Shorthand, SaysWhatToWriteAndChangesNothing) {
  for (const auto& [rule, words] :
       Pairs{{"", "such as example.com"},
             {"pypy", "\"pypy\" is not pypi"},
             {"*", "`all`"},
             {".a.test", "*.example.com"},
             {"a.test b.test", "one rule"},
             {"a.test:0", "1 to 65535"},
             {"a.test/v1*", "whole segment"},
             {"github:owner", "owner/name"},
             {"npm:a/b", "no repository"},
             {"tcp://a.test", "its ports"},
             {"udp://a.test:123", "write an address"},
             {"ssh://a.test", "tcp://HOST:PORT"},
             {"GET 192.0.2.1", "need a name"},
             {"192.0.2.1/24", "write 192.0.2.0/24"},
             {"https://me:hunter2@a.test", "\"...@a.test\" must not have a user"}}) {
    Document document;
    EXPECT_THAT(add_allow(document, rule), FailsWith(Code::kInvalid, words)) << rule;
    EXPECT_TRUE(document == Document{});
  }
  Document document;
  EXPECT_THAT(add_deny(document, "pypi"), FailsWith(Code::kInvalid, "only allow"));
}

TEST(Shorthand, DeniesAPastedUrlOnEveryPortUnlessItGivesOne) {
  EXPECT_FALSE(passes(grant_of({"all"}, {"https://a.test/admin"}), request("GET", "a.test", "/admin", 80)));
  EXPECT_TRUE(
      passes(grant_of({"all"}, {"https://a.test:443/admin"}), request("GET", "a.test", "/admin", 80)));
}

TEST(Shorthand, ForAnOperatorTakesALeadingDotForAWildcard) {
  EXPECT_EQ(to_text(must(parse_target(".Corp.test"))), "*.corp.test");
  EXPECT_EQ(to_text(must(parse_target("localhost"))), "localhost");
  EXPECT_EQ(to_text(must(parse_target("10.0.0.0/8"))), "10.0.0.0/8");
  EXPECT_THAT(parse_target("a.test:80"), FailsWith(Code::kInvalid, "no scheme, port or path"));
}

Document with_secrets(Rules allow, Rules specs) {
  Document document = document_of(allow);
  for (const std::string_view spec : specs) EXPECT_EQ(must(add_secret(document, spec)), "S");
  must(check_document(document));
  return document;
}

TEST(SecretSpecs, BindABearerTokenUnlessTheySayOtherwise) {
  EXPECT_THAT(to_json(with_secrets({}, {"S@a.test"})),
              HasSubstr(R"({"header_name":"Authorization","secret":"S","scheme":"bearer"})"));
  EXPECT_THAT(to_json(with_secrets({}, {"S@a.test,basic=me@a.test"})),
              HasSubstr(R"("scheme":"basic","username":"me@a.test")"));
  EXPECT_THAT(
      to_json(with_secrets({}, {"S@https://a.test:8443/v1,header=X-Key"})),
      HasSubstr(
          R"("port":8443,"path_prefix":"/v1"},"credential_header_bindings":[{"header_name":"X-Key","secret":"S"}])"));
}

TEST(SecretSpecs, AllowTheirHostOnlyIfNoRuleDoes) {
  EXPECT_THAT(rules_of(with_secrets({}, {"S@a.test/v1", "S@a.test/v2", "S@b.test"})),
              ElementsAre("a.test:443/v1", "a.test:443/v2", "b.test:443"));
  EXPECT_THAT(rules_of(with_secrets({"github"}, {"S@github.com"})), ElementsAre("github"));
  EXPECT_THAT(rules_of(with_secrets({"all"}, {"S@a.test"})), IsEmpty());
  EXPECT_THAT(rules_of(with_secrets({"https://a.test/v1"}, {"S@a.test/v1", "S@a.test"})),
              ElementsAre("a.test:443/v1"));
}

TEST(SecretSpecs, SayWhatToWriteWithoutShowingAValue) {
  Document document;
  for (const char* spec : {"hunter2", "S=hunter2@a.test", "S@me:hunter2@a.test"}) {
    EXPECT_THAT(add_secret(document, spec).error().message, Not(HasSubstr("hunter2")));
  }
  for (const auto& [spec, words] : Pairs{{"S@*.test", "one host"},
                                         {"S@192.0.2.1", "one host"},
                                         {"S@http://a.test", "only over TLS"},
                                         {"S@a.test,bearer", "basic=USER"}}) {
    EXPECT_THAT(add_secret(document, spec), FailsWith(Code::kInvalid, words));
  }
  EXPECT_TRUE(document == Document{});
}

Decision seen(Decision::Kind kind, std::string to, uint16_t port = 0, std::string rule = "default_action") {
  return {.kind = kind, .host = std::move(to), .port = port, .rule = std::move(rule)};
}

Decision asked(std::string method, std::string to, std::string target, uint16_t port = 443) {
  return {.kind = kHttp,
          .host = std::move(to),
          .port = port,
          .method = std::move(method),
          .path = std::move(target)};
}

std::vector<std::string> suggested(const std::vector<Decision>& log) { return rules_of(suggest(log)); }

TEST(Suggestions, UsePresetsForWhatTheyCover) {
  EXPECT_THAT(suggested({asked("GET", "pypi.org", "/simple/a/"), asked("POST", "pypi.org", "/legacy/")}),
              ElementsAre("pypi", "POST pypi.org:443/legacy"));
  std::vector log{asked("GET", "github.com", "/a/b.git/info/refs"),
                  asked("POST", "github.com", "/a/b.git/git-upload-pack"),
                  asked("GET", "api.github.com", "/repos/a/c/tags"),
                  asked("GET", "objects.githubusercontent.com", "/x/y")};
  EXPECT_THAT(suggested(log), ElementsAre("github:a/b", "github:a/c"));
  log.push_back(asked("GET", "api.github.com", "/search/code/x"));
  EXPECT_THAT(suggested(log), ElementsAre("github"));
}

TEST(Suggestions, HaveOnlyThePortsMethodsAndPathsThatWereSeen) {
  EXPECT_THAT(suggested({asked("GET", "a.test", "/v1/users/1"), asked("PUT", "a.test", "/v1/users/2"),
                         asked("GET", "b.test", "/v1/x", 80), asked("GET", "b.test", "/v1/y", 80),
                         asked("GET", "c.test", "/"), seen(kTls, "d.test", 8443), seen(kTcp, "db.test", 5432),
                         seen(kUdp, "192.0.2.1", 123), asked("GET", "192.0.2.2", "/a", 80)}),
              ElementsAre("udp://192.0.2.1:123", "tcp://192.0.2.2:80", "GET,PUT a.test:443/v1/users",
                          "GET b.test:80/v1", "GET c.test:443", "d.test:8443", "tcp://db.test:5432"));
}

TEST(Suggestions, TakeALookupOnlyIfItWasRefusedAndIsAllThatIsKnown) {
  Decision answered = seen(kDns, "c.test");
  answered.outcome = Decision::Outcome::kAllowed;
  EXPECT_THAT(suggested({seen(kDns, "a.test", 0, "no policy"), seen(kDns, "pypi.org", 0, "no policy"),
                         seen(kDns, "b.test"), seen(kTls, "b.test", 443), answered,
                         seen(kDns, "1.2.0.192.in-addr.arpa")}),
              ElementsAre("pypi", "b.test:443", "a.test"));
}

TEST(Suggestions, LeaveOutWhatNoPolicyCanAllowAndWhatIsNoHost) {
  EXPECT_THAT(
      suggested({seen(kTcp, "10.0.0.1", 80, "platform: private address"), seen(kDns, "a.test"),
                 seen(kTls, "a.test", 443, "ceiling: default_action"), seen(kDns, "b.test", 0, "ceiling: x"),
                 seen(kTls, "c.test", 443, "gateway: too many connections"), seen(kDropped, "d.test", 1),
                 seen(kUdp, "e.test", 1), seen(kTcp, "f.test", 0), seen(kTls, "*.test", 443),
                 seen(kTcp, "0.0.0.0/0", 1), seen(kDns, "\"}, $(x)")}),
      IsEmpty());
}

TEST(Suggestions, LetTheGuestWriteNoWildcardAndNoShellIntoAPath) {
  EXPECT_THAT(suggested({asked("GET", "a.test", "/v1/*"), asked("GET", "b.test", "/$(x)"),
                         asked("G T", "c.test", "/%")}),
              ElementsAre("GET a.test:443/v1", "GET b.test:443", "c.test:443"));
}

TEST(Suggestions, FitADocumentWhateverTheLogsSize) {
  std::vector<Decision> log;
  for (uint16_t i = 1; i <= 1500; ++i) {
    log.push_back(seen(kTcp, "192.0.2.1", i));
    log.push_back(seen(kDns, fmt::format("{0}.{0}.{0}.n{1}", std::string(63, 'a'), i)));
  }
  const Document document = suggest(log);
  EXPECT_TRUE(check_document(document));
  EXPECT_TRUE(passes({.policy = compile(document)}, dial("192.0.2.1", 1500)));
  EXPECT_GT(document.allow.size(), 500U);
}

TEST(Suggestions, AllowEveryEntryThatTheyTake) {
  EXPECT_TRUE(rc::check([] {
    std::vector<Decision> log;
    std::vector<Query> queries;
    const auto note = [&](Decision decision, Query query) {
      log.push_back(std::move(decision));
      queries.push_back(std::move(query));
    };
    for (int left = pick({1, 3, 10, 30}); left > 0; --left) {
      const std::string name = any_name();
      const std::string to = any_address();
      const std::string method = pick({"GET", "GET", "POST", "WEBSOCKET", "get"});
      const std::string target = pick({"", "/v1/a", "/a/b.git"}) + any_target();
      const uint16_t port = any_port();
      const int kind = pick({0, 0, 0, 0, 1, 2, 3, 4});
      if (kind == 0)
        note(asked(method, name, path(target).text(), port), request(method, name, target, port));
      if (kind == 1) note(seen(kTls, name, port), connection(name, port));
      if (kind == 2) note(seen(kTcp, name, port), connection(name, port, Traffic::kStream));
      if (kind == 3) note(seen(kUdp, to, port), dial(to, port, Traffic::kDatagram));
      if (kind == 4) note(seen(kDns, name), lookup(name));
    }
    const Grant grant{.policy = compile(must(parse_document(to_json(suggest(log)))))};
    for (const Query& query : queries) RC_ASSERT(passes(grant, query));
    RC_ASSERT(!passes(grant, lookup("unseen.test")));
  }));
}

}  // namespace
}  // namespace airlock::egress
