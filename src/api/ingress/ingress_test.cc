#include <rapidcheck.h>

#include "api/ingress/screen.h"
#include "base/crypto.h"
#include "base/test_support.h"

namespace airlock::api::ingress {
namespace {

constexpr std::string_view kId = "0123456789abcdef0123456789abcdef";

Result<std::optional<Address>> address_of(std::string host, http::Headers headers = {}) {
  headers.add("Host", std::move(host));
  return find_address(headers, "box.test:8443");
}

TEST(Address, AHostNameUnderAnyDomainComesBeforeTheHeaders) {
  const Address expected{.sandbox = std::string{kId}, .port = 80, .site = Site::kOwn};
  for (const std::string_view rest : {"", ":1", ".box.test:8443", ".LOCALHOST.", ".a.b"}) {
    EXPECT_EQ(must(address_of(fmt::format("80-{}{}", kId, rest), {{"E2b-Sandbox-Port", "81"}})), expected);
  }
  EXPECT_EQ(must(address_of("80-0123456789ABCDEF0123456789ABCDEF.a")), expected);
}

TEST(Address, OnlyUnderOurDomainIsAMalformedIdStillASandboxs) {
  EXPECT_EQ(must(address_of("80-Other.box.test.:1")).value().sandbox, "other");
  for (const char* host :
       {"80-other.test", "10-0-0-1.nip.test", "my-api.box.test", "-a.box.test", "[::1]", ""}) {
    EXPECT_EQ(must(address_of(host)), std::nullopt) << host;
  }
}

TEST(Address, NothingIsUnderAnEmptyDomain) {
  EXPECT_EQ(must(find_address({{"Host", "80-x.."}}, "")), std::nullopt);
}

TEST(Address, APortIsFrom1To65535) {
  for (const int port : {1, 65535}) EXPECT_EQ(must(address_of(fmt::format("{}-{}", port, kId)))->port, port);
  for (const int port : {0, 65536}) {
    EXPECT_THAT(address_of(fmt::format("{}-{}", port, kId)), FailsWith(Code::kInvalid, "1 to 65535"));
  }
}

TEST(Address, TheRoutingHeadersComeTogetherAndOnce) {
  http::Headers headers{{"e2b-sandbox-id", "a"}};
  EXPECT_THAT(address_of("api", headers), FailsWith(Code::kInvalid, "together"));
  headers.add("e2b-sandbox-port", "80");
  EXPECT_EQ(must(address_of("api", headers)), (Address{.sandbox = "a", .port = 80, .site = Site::kApi}));
  headers.add("e2b-sandbox-port", "49983");
  EXPECT_THAT(address_of("api", headers), FailsWith(Code::kInvalid, "once each"));
}

TEST(Screen, WhereverACredentialIsInAHeaderTheGuestDoesNotSeeIt) {
  const auto noise = rc::gen::container<std::string>(rc::gen::elementOf(std::string{"alk_0f ,;=x"}));
  const auto digits =
      rc::gen::container<std::string>(64, rc::gen::elementOf(std::string{"0123456789abcdef"}));
  EXPECT_TRUE(rc::check([&] {
    const std::string secret = *digits;
    const std::string name = *rc::gen::element("Cookie", "sec-websocket-protocol", "Authorization", "X-Any");
    const std::string prefix = *rc::gen::element("alk_", "e2b_", "dpt_", "sbt_", "TRT_");
    http::Headers headers{{name, *noise + prefix + secret + *noise}, {name, "theirs"}};
    screen_request(headers);
    RC_ASSERT(headers.lists(name, "theirs"));
    for (const http::Field& field : headers) RC_ASSERT(!field.value.contains(secret));
  }));
}

TEST(Screen, AClientCannotSendVariablesInAnySpelling) {
  http::Headers headers{{"airlock-variables", "QT1iAA=="}, {"Airlock_Variables", "QT1iAA=="}};
  screen_request(headers);
  EXPECT_EQ(headers.size(), 0U);
}

TEST(Screen, VariablesComeInShortLinesAndEvenIfThereAreNone) {
  http::Headers headers;
  add_variables(headers, {});
  EXPECT_EQ(headers.get(kVariablesHeader), "");

  headers = {};
  const std::string value(8192, '\n');
  add_variables(headers, {{"A", value}, {"B", "="}});
  std::string encoded;
  for (const http::Field& field : headers) {
    EXPECT_LE(field.value.size(), 8000U);
    encoded += field.value;
  }
  EXPECT_EQ(from_base64(encoded), fmt::format("A={0}{1}B=={1}", value, '\0'));
}

TEST(Screen, HoweverExecuteIsEscapedItIsTakenForItself) {
  EXPECT_TRUE(rc::check([] {
    std::string target = *rc::gen::element("/", "//", "/./", "/a/../", "/\\");
    for (const char letter : std::string_view{"execute"}) {
      const char cased = *rc::gen::arbitrary<bool>() ? letter : static_cast<char>(letter - 'a' + 'A');
      const std::string_view escape = *rc::gen::element("", "", "", "%", "%25", "%u00");
      target += escape.empty() ? std::string{cased} : fmt::format("{}{:x}", escape, int{cased});
    }
    RC_ASSERT(may_execute(target + *rc::gen::element("", "/", ";a", "?a", ".json"), {}));
  }));
  for (const char* target : {"/health", "/contexts/0a-1_b/restart", "/contexts?q=%20execute"}) {
    EXPECT_FALSE(may_execute(target, {})) << target;
  }
}

}  // namespace
}  // namespace airlock::api::ingress
