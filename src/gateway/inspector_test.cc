#include "gateway/test_rig.h"

namespace airlock::gateway {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

constexpr std::string_view kOverride = "X_HTTP_Method_Override: DELETE\r\n";

class Requests : public Gateway {
 protected:
  void allow_only_get() {
    egress::Rule rule = allow("a.test");
    rule.methods = {"GET"};
    allow_only({rule});
  }

  // To a request that follows an allowed one, so that an origin is there to take it.
  std::string second_reply(std::string_view request) {
    const End guest = dial();
    const End end = arrive(*guest, get("a.test") + std::string{request});
    send(*end, kEmptyReply);
    receive(*guest, kEndOfHead);
    EXPECT_EQ(receive(*end), get("a.test"));
    return receive(*guest);
  }

  std::string head_at_origin(std::string_view headers, bool secure = false) {
    const End guest = secure ? dial_tls("a.test") : dial();
    return receive(*arrive(*guest, get("a.test", headers), secure), kEndOfHead);
  }
};

auto is_refusal(const std::string& why) { return AllOf(StartsWith("HTTP/1.1 403"), HasSubstr(why)); }

TEST_F(Requests, ConnectOpensNoTunnel) {
  EXPECT_THAT(second_reply("CONNECT / HTTP/1.1\r\nHost: a.test\r\n\r\n"), is_refusal("CONNECT"));
}

TEST_F(Requests, AnAuthorityHasThePortThatWasDialled) {
  EXPECT_THAT(second_reply(get("a.test:1")), is_refusal("differs from the port"));
}

TEST_F(Requests, EvenHttp10MayNotHaveTwoHostHeaders) {
  EXPECT_THAT(second_reply("GET / HTTP/1.0\r\nHost: a.test\r\nHost: b.test\r\n\r\n"),
              HasSubstr("one Host header"));
}

TEST_F(Requests, EachOnesMethodIsJudged) {
  allow_only_get();
  EXPECT_THAT(second_reply("DELETE / HTTP/1.1\r\nHost: a.test\r\n\r\n"), is_refusal("default_action"));
}

TEST_F(Requests, ADownloadUploadsNothing) {
  allow_only_get();
  EXPECT_THAT(second_reply(get("a.test", "Content-Length: 2\r\n") + "hi"), is_refusal("no body"));
}

TEST_F(Requests, OverridesAreDroppedWhereRulesHaveMethods) {
  EXPECT_THAT(head_at_origin(kOverride), HasSubstr("DELETE"));
  allow_only_get();
  EXPECT_EQ(head_at_origin(kOverride), get("a.test"));
}

TEST_F(Requests, OneWithASecretLosesItsOverridesAndItsOwnHeader) {
  give_secret();
  EXPECT_THAT(head_at_origin(std::string{kOverride} + "Authorization: mine\r\n", /*secure=*/true),
              AllOf(HasSubstr("hunter2222"), Not(HasSubstr("DELETE")), Not(HasSubstr("mine"))));
}

}  // namespace
}  // namespace airlock::gateway
