#include "model/egress/decide.h"

#include <rapidcheck.h>

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "base/test_support.h"
#include "model/egress/test_policies.h"

namespace airlock::egress {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

Access access(const Grant& grant, const Query& query) { return decide({}, grant, query).access; }
std::string rule(const Grant& grant, const Query& query) { return decide({}, grant, query).rule; }

Query resolved(Query query, std::string_view to) {
  query.address = address(to);
  return query;
}

Query claiming(std::string_view name, std::string_view to) {
  Query query = dial(to, 443, Traffic::kWeb);
  query.name = host(name);
  return query;
}

TEST(Names, MatchAlikeForLookupsConnectionsRequestsDenialsAndCredentials) {
  struct Row {
    const char* name;
    bool is_exact;
    bool is_below;
  };
  for (const auto& [name, is_exact, is_below] : std::initializer_list<Row>{
           {"example.com", true, false},
           {"EXAMPLE.Com", true, false},
           {"example.com.", true, false},
           {"a.example.com", false, true},
           {"A.Example.COM.", false, true},
           {"a.b.c.example.com", false, true},
           {"example.com.example.com", false, true},
           {"com", false, false},
           {"badexample.com", false, false},
           {"a-example.com", false, false},
           {"a.badexample.com", false, false},
           {"example.com.evil.test", false, false},
           {"a.example.com.evil.test", false, false},
           {"example.community", false, false},
           {"example.co", false, false},
           {"xn--exmple-4nf.com", false, false},
       }) {
    SCOPED_TRACE(name);
    for (const Query& query : {lookup(name), connection(name), request("GET", name)}) {
      EXPECT_EQ(passes(grant_of({"example.com"}), query), is_exact);
      EXPECT_EQ(passes(grant_of({"*.example.com"}), query), is_below);
      EXPECT_EQ(passes(grant_of({"all"}, {"example.com"}), query), !is_exact);
      EXPECT_EQ(passes(grant_of({"all"}, {"*.example.com"}), query), !is_below);
    }
    const Grant grant{.credentials = {{.host = host("example.com")}}};
    EXPECT_EQ(credentials_for(grant, host(name), 443, {.method = "GET", .path = path("/")}).size(),
              is_exact ? 1U : 0U);
  }
}

TEST(Decide, RefusesEverythingWithoutAPolicy) {
  for (const Query& query : {lookup("a.test"), connection("a.test"), dial("192.0.2.1")}) {
    EXPECT_EQ(decide({}, {}, query), (Verdict{.rule = "no policy"}));
    EXPECT_FALSE(passes({.ceiling = compile(document_of({"all"}))}, query));
  }
}

TEST(Decide, RefusesAQueryWithNothingToDial) {
  EXPECT_FALSE(passes(grant_of({"all"}), {.route = Route::kByName, .address = address("192.0.2.1")}));
  EXPECT_FALSE(passes(grant_of({"all"}), {.route = Route::kByAddress, .name = host("a.test")}));
}

TEST(Decide, PutsDenialsFirstAndNamesWhatDecided) {
  const Grant grant = grant_of({"b.test", "*.a.test", "pypi"}, {"x.a.test"});
  EXPECT_EQ(decide({}, grant, connection("x.a.test")), (Verdict{.rule = "egress.deny[0]"}));
  EXPECT_EQ(decide({}, grant, connection("y.a.test")),
            (Verdict{.access = Access::kInspected, .rule = "egress.allow[1]", .is_wildcard = true}));
  EXPECT_EQ(decide({}, grant, connection("pypi.org")),
            (Verdict{.access = Access::kInspected, .rule = "preset pypi", .is_narrow = true}));
  EXPECT_EQ(decide({}, grant, connection("c.test")), (Verdict{.rule = "default_action"}));
}

TEST(NameRules, NeverOpenAnAddress) {
  const Grant grant = grant_of({"a.test", "tcp://a.test:443"});
  EXPECT_TRUE(passes(grant, resolved(connection("a.test"), "192.0.2.1")));
  EXPECT_FALSE(passes(grant, claiming("a.test", "192.0.2.1")));
  EXPECT_FALSE(passes(grant, dial("192.0.2.1")));
  EXPECT_FALSE(passes(grant, connection("a.test", 443, Traffic::kDatagram)));
}

TEST(NameRules, AllowRawTcpOnlyOnThePortsThatAskForIt) {
  const Grant grant = grant_of({"a.test", "tcp://a.test:22"});
  EXPECT_EQ(access(grant, connection("a.test", 22, Traffic::kStream)), Access::kRelayed);
  EXPECT_FALSE(passes(grant, connection("a.test", 23, Traffic::kStream)));
  EXPECT_EQ(access(grant, connection("a.test", 23)), Access::kInspected);
  EXPECT_EQ(access(grant_of({"all", "tcp://a.test:22"}), connection("a.test", 22, Traffic::kStream)),
            Access::kRelayed);
  EXPECT_FALSE(passes(grant_of({"a.test:8443"}), connection("a.test", 443)));
}

TEST(AddressRules, OpenTheAddressAndNoName) {
  const Grant grant = grant_of({"192.0.2.0/24", "udp://203.0.113.7:123", "tcp://203.0.113.8"});
  EXPECT_EQ(access(grant, claiming("a.test", "192.0.2.1")), Access::kOpen);
  EXPECT_FALSE(passes(grant, lookup("a.test")));
  EXPECT_FALSE(passes(grant, resolved(connection("a.test"), "192.0.2.1")));
  EXPECT_TRUE(passes(grant, dial("192.0.2.1", 9, Traffic::kDatagram)));
  EXPECT_TRUE(passes(grant, dial("203.0.113.7", 123, Traffic::kDatagram)));
  EXPECT_FALSE(passes(grant, dial("203.0.113.7", 124, Traffic::kDatagram)));
  EXPECT_FALSE(passes(grant, dial("203.0.113.7", 123)));
  EXPECT_FALSE(passes(grant, dial("203.0.113.8", 123, Traffic::kDatagram)));
}

TEST(Denials, OfAnAddressHoldForANameThatResolvesToItOrIsTunnelledThere) {
  const Grant grant = grant_of({"a.test"}, {"192.0.2.0/24"});
  EXPECT_TRUE(passes(grant, resolved(connection("a.test"), "203.0.113.7")));
  EXPECT_FALSE(passes(grant, resolved(connection("a.test"), "192.0.2.1")));
  EXPECT_FALSE(passes(grant, resolved(connection("a.test"), "64:ff9b::192.0.2.1")));
  EXPECT_FALSE(passes(grant, resolved(lookup("a.test"), "192.0.2.1")));
}

TEST(Denials, OfANameHoldForAClaimOfIt) {
  EXPECT_FALSE(passes(grant_of({"192.0.2.1"}, {"a.test"}), claiming("a.test", "192.0.2.1")));
  EXPECT_TRUE(passes(grant_of({"192.0.2.1"}, {"a.test"}), claiming("b.test", "192.0.2.1")));
}

TEST(Denials, StopALookupOnlyIfTheyAreOutright) {
  for (const char* partial : {"a.test:443", "POST a.test", "a.test/admin", "tcp://a.test:22"}) {
    EXPECT_TRUE(passes(grant_of({"*.test"}, {partial}), lookup("a.test"))) << partial;
  }
  EXPECT_TRUE(passes(grant_of({"POST a.test:8443/v1"}), lookup("a.test")));
}

TEST(Denials, OfAPathRefuseWhatCannotBeInspected) {
  Grant grant = grant_of({"tcp://a.test:443", "192.0.2.1"});
  grant.ceiling = compile(document_of({"all"}, {"a.test/admin"}));
  EXPECT_EQ(rule(grant, connection("a.test", 443, Traffic::kStream)), "ceiling: egress.deny[0]");
  EXPECT_FALSE(passes(grant, claiming("a.test", "192.0.2.1")));
  EXPECT_EQ(access(grant, connection("a.test")), Access::kInspected);
}

TEST(Requests, AreAllowedByTheStrictReadingAndDeniedByTheLoose) {
  const Grant grant = grant_of({"GET,DELETE a.test/v1", "b.test"}, {"a.test/v1/keys", "POST b.test"});
  EXPECT_TRUE(passes(grant, request("GET", "a.test", "/v1/x")));
  for (const char* target :
       {"/v2", "/V1/x", "/v1/..%2Fv2", "/v1/keys", "/v1/KEYS", "/v1/keys;x", "/v1/x/../keys"}) {
    EXPECT_FALSE(passes(grant, request("GET", "a.test", target))) << target;
  }
  EXPECT_FALSE(passes(grant, request("POST", "a.test", "/v1")));
  EXPECT_FALSE(passes(grant, request("get", "a.test", "/v1")));
  EXPECT_FALSE(passes(grant, request("post", "b.test")));
  EXPECT_TRUE(passes(grant, request("PUT", "b.test")));
}

TEST(WebSockets, AreNotAllowedAsAGetButAreDeniedAsOne) {
  const Query upgrade = request("WEBSOCKET", "a.test");
  EXPECT_TRUE(passes(grant_of({"a.test"}), upgrade));
  EXPECT_TRUE(passes(grant_of({"WEBSOCKET a.test"}), upgrade));
  EXPECT_FALSE(passes(grant_of({"GET a.test"}), upgrade));
  EXPECT_FALSE(passes(grant_of({"a.test"}, {"GET a.test"}), upgrade));
  EXPECT_FALSE(passes(grant_of({"a.test"}, {"WEBSOCKET a.test"}), upgrade));
  EXPECT_TRUE(passes(grant_of({"a.test"}, {"WEBSOCKET a.test"}), request("GET", "a.test")));
  Query pretender = upgrade;
  pretender.request = {.method = "WEBSOCKET", .path = path("/")};
  EXPECT_FALSE(passes(grant_of({"WEBSOCKET a.test"}), pretender));
}

TEST(DefaultAllow, GivesNoUdpAndInspectsOnlyWhereANameIsDenied) {
  const Query nameless = dial("192.0.2.1", 443, Traffic::kWeb);
  EXPECT_FALSE(passes(grant_of({"all"}), dial("192.0.2.1", 443, Traffic::kDatagram)));
  for (const Grant& grant : {grant_of({"all"}, {"203.0.113.7"}), grant_of({"all"}, {"b.test:22"})}) {
    EXPECT_EQ(access(grant, connection("a.test")), Access::kOpen);
    EXPECT_EQ(access(grant, nameless), Access::kOpen);
  }
  const Grant grant = grant_of({"all", "192.0.2.2"}, {"b.test"});
  EXPECT_EQ(access(grant, connection("a.test")), Access::kInspected);
  EXPECT_EQ(decide({}, grant, nameless), (Verdict{.rule = "default_action: no server name"}));
  EXPECT_TRUE(passes(grant, dial("192.0.2.2", 443, Traffic::kWeb)));
  EXPECT_TRUE(passes(grant, dial("192.0.2.1")));
}

TEST(Exemptions, PassThroughByNameAndPortOrByTheResolvedAddress) {
  Grant grant = grant_of({"*.test"});
  grant.policy->exemptions = {{.target = host("a.test"), .ports = {443}},
                              {.target = must(Range::parse("192.0.2.1"))}};
  EXPECT_EQ(access(grant, connection("a.test")), Access::kRelayed);
  EXPECT_EQ(access(grant, connection("a.test", 8443)), Access::kInspected);
  EXPECT_EQ(access(grant, connection("b.test")), Access::kInspected);
  EXPECT_EQ(access(grant, resolved(connection("b.test"), "192.0.2.1")), Access::kRelayed);
  EXPECT_FALSE(passes(grant, dial("192.0.2.1")));

  grant.credentials = {{.host = host("b.test")}};
  EXPECT_EQ(access(grant, resolved(connection("b.test"), "192.0.2.1")), Access::kInspected);
}

TEST(Ceilings, InspectWhatThePolicyWouldPassThrough) {
  Grant grant = grant_of({"a.test", "pypi.org"});
  grant.policy->intercepts_tls = false;
  EXPECT_EQ(access(grant, connection("pypi.org")), Access::kRelayed);
  grant.ceiling = compile(document_of({"pypi"}));
  EXPECT_EQ(access(grant, connection("pypi.org")), Access::kInspected);
  EXPECT_EQ(rule(grant, request("POST", "pypi.org")), "ceiling: default_action");
  EXPECT_EQ(rule(grant, lookup("a.test")), "ceiling: default_action");
}

TEST(Ceilings, NeverWidenAndAreNeverExceeded) {
  EXPECT_TRUE(rc::check([] {
    const Policy policy = compile(any_document());
    const Policy ceiling = compile(any_document());
    for (int i = 0; i < kTriesInEachRun; ++i) {
      const Query query = any_query();
      const Access both = access({.policy = policy, .ceiling = ceiling}, query);
      const Access own = access({.policy = policy}, query);
      const Access most = access({.policy = ceiling}, query);
      RC_ASSERT(both <= own && both <= most);
      RC_ASSERT((both == Access::kRefused) == (own == Access::kRefused || most == Access::kRefused));
    }
  }));
}

TEST(Denials, NeverWiden) {
  EXPECT_TRUE(rc::check([] {
    const Document before = any_document();
    Document after = before;
    must(add_deny(after, any_rule()));
    for (int i = 0; i < kTriesInEachRun; ++i) {
      const Query query = any_query();
      RC_ASSERT(access({.policy = compile(after)}, query) <= access({.policy = compile(before)}, query));
    }
  }));
}

TEST(Credentials, GoToTheirHostPortPathAndMethodsAndTheFirstForAHeaderWins) {
  Grant grant = grant_of({"all"});
  grant.credentials = {
      {.label = "narrow", .host = host("a.test"), .path_prefix = "/v1", .methods = {"POST"}, .header = "x"},
      {.label = "wide", .host = host("a.test"), .header = "x"},
      {.label = "other", .host = host("a.test"), .path_prefix = "/v1", .header = "y"}};
  const auto labels = [&](const Query& query) {
    std::vector<std::string> found;
    for (const auto* each : credentials_for(grant, *query.name, query.port, *query.request))
      found.push_back(each->label);
    return found;
  };
  EXPECT_THAT(labels(request("POST", "a.test", "/v1/x")), ElementsAre("narrow", "other"));
  EXPECT_THAT(labels(request("GET", "a.test", "/v1/x")), ElementsAre("wide", "other"));
  EXPECT_THAT(labels(request("POST", "a.test", "/v1/..%2Fx")), ElementsAre("wide"));
  EXPECT_THAT(labels(request("POST", "a.test", "/v1", 8443)), IsEmpty());
  EXPECT_EQ(
      decide({}, grant, connection("a.test")),
      (Verdict{
          .access = Access::kInspected, .rule = "default_action", .is_narrow = true, .has_paths = true}));
  EXPECT_FALSE(passes({.policy = Policy{}, .credentials = grant.credentials}, connection("a.test")));
}

TEST(Presets, AllowDownloadsAndNoUploads) {
  const Grant grant = grant_of({"pypi", "npm", "debian", "github"});
  for (const Query& query :
       {request("GET", "pypi.org", "/simple/pip/"),
        request("HEAD", "files.pythonhosted.org", "/packages/a.whl"),
        request("GET", "registry.npmjs.org", "/@scope%2fname"), request("GET", "registry.yarnpkg.com", "/a"),
        request("GET", "deb.debian.org", "/debian/dists", 80), request("GET", "security.debian.org"),
        request("GET", "github.com", "/a/b.git/info/refs"),
        request("POST", "github.com", "/a/b.git/git-upload-pack"),
        request("GET", "api.github.com", "/search/code")}) {
    EXPECT_TRUE(passes(grant, query)) << query.name->text();
  }
  for (const Query& query :
       {request("POST", "pypi.org", "/legacy/"), request("GET", "upload.pypi.org"),
        request("GET", "pypi.org", "/", 80), request("PUT", "registry.npmjs.org", "/a"),
        request("POST", "github.com", "/a/b.git/git-receive-pack"),
        request("POST", "github.com", "/a/b/git-upload-pack/..%2Fgit-receive-pack"),
        request("POST", "api.github.com", "/graphql"), request("WEBSOCKET", "github.com"),
        connection("github.com", 22, Traffic::kStream), connection("github.com", 443, Traffic::kStream)}) {
    EXPECT_FALSE(passes(grant, query)) << query.name->text();
  }
}

TEST(Presets, HoldGithubToOneRepositoryWhereverThePathShowsIt) {
  const Grant grant = grant_of({"github:Owner/Name"});
  const auto allowed = [&](const std::string& repository) {
    int count = 0;
    for (const Query& query : {request("GET", "github.com", repository + "/releases/download/v1/a"),
                               request("GET", "github.com", repository + ".git/info/refs"),
                               request("POST", "github.com", repository + "/git-upload-pack"),
                               request("POST", "github.com", repository + ".git/git-upload-pack"),
                               request("GET", "api.github.com", "/repos" + repository),
                               request("GET", "codeload.github.com", repository + "/tar.gz/main"),
                               request("GET", "raw.githubusercontent.com", repository + "/main/a")}) {
      count += passes(grant, query) ? 1 : 0;
    }
    return count;
  };
  EXPECT_EQ(allowed("/Owner/Name"), 7);
  EXPECT_EQ(allowed("/owner/name"), 7);
  for (const char* other : {"/owner/name2", "/other/name", "/owner/name/../other"})
    EXPECT_EQ(allowed(other), 0) << other;
  EXPECT_TRUE(passes(grant, request("GET", "release-assets.githubusercontent.com", "/a/1")));
  EXPECT_FALSE(passes(grant, request("POST", "github.com", "/owner/name.git/git-receive-pack")));
}

}  // namespace
}  // namespace airlock::egress
