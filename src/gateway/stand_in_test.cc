#include "model/egress/stand_in.h"

#include "gateway/call.h"
#include "gateway/test_rig.h"

namespace airlock::gateway {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

constexpr std::string_view kLocalhost = "localhost.address.invalid";

class StandIns : public Gateway {
 protected:
  egress::Grant with_secret(std::string_view name) const {
    return {
        .policy = {{.rules = {{.label = "the rule", .allows = true, .target = egress::every_stand_in()}}}},
        .credentials = {{.host = host(name),
                         .port = origin.endpoint.port,
                         .header = "authorization",
                         .value = "hunter2222"}}};
  }

  egress::Verdict verdict() {
    const Call call{context, must(make_socket_pair(SOCK_STREAM | SOCK_NONBLOCK)).first, origin.endpoint};
    return context.gatekeeper.judge(call.by_name(egress::Traffic::kWeb, host(kLocalhost)));
  }
};

TEST_F(StandIns, EachAddressHasOne) {
  for (const char* const text : {"10.0.0.5", "::1", "2001:db8::"}) {
    EXPECT_EQ(egress::StandIn::parse(egress::name_for_gateway(address(text)))->address, address(text));
  }
  EXPECT_EQ(egress::name_for_gateway(host("a.test")), host("a.test"));
  EXPECT_FALSE(egress::StandIn::parse(host("10.0.0.5.address.invalid")));
}

TEST_F(StandIns, TheOriginIsCalledByItsOwnNameAndOnLoopbackGetsASecretWithoutTls) {
  grant(with_secret("127-0-0-1.address.invalid"));
  const End guest = dial();
  EXPECT_THAT(receive(*arrive(*guest, get("127-0-0-1.address.invalid")), kEndOfHead),
              AllOf(HasSubstr("Host: 127.0.0.1\r\n"), HasSubstr("hunter2222")));
  EXPECT_THAT(lookups, testing::IsEmpty());
}

TEST_F(StandIns, TheOriginMustProveItsOwnName) {
  grant(with_secret(kLocalhost));
  for (const std::string_view proven : {std::string_view{"localhost"}, kLocalhost}) {
    const End guest = dial_tls(kLocalhost);
    const End end = arrive(*guest, get(kLocalhost));
    EXPECT_EQ(prove_to_be(*end, proven).has_value(), proven == "localhost");
  }
}

TEST_F(StandIns, ASecretDoesNotGoThroughAProxyWithoutTls) {
  const Listener proxy{SOCK_STREAM};
  context.gatekeeper.update(
      {.reachable = {must(egress::Range::parse("127.0.0.1"))}, .proxy = {{.endpoints = {proxy.endpoint}}}},
      with_secret(kLocalhost));
  const End guest = dial();
  send(*guest, get(kLocalhost));
  must(run(wait_readable(proxy.socket)));
  Channel end{loop.executor(), Fd{::accept4(proxy.socket.get(), nullptr, nullptr, SOCK_NONBLOCK)}};
  EXPECT_THAT(receive(end, kEndOfHead),
              AllOf(HasSubstr("GET http://127.0.0.1:"), Not(HasSubstr("hunter2222"))));
}

TEST_F(StandIns, NeitherEveryNameNorADefaultAllowsOne) {
  allow_only({{.allows = true, .target = egress::Wildcard{}}});
  EXPECT_THAT(verdict().rule, HasSubstr("no rule is for that stand-in"));
  grant({.policy = {{.allows_by_default = true}}});
  EXPECT_THAT(verdict().rule, HasSubstr("no rule is for that stand-in"));
}

TEST_F(StandIns, ToThePlatformAndTheCeilingOneIsItsAddress) {
  egress::Grant wanted = with_secret(kLocalhost);
  context.gatekeeper.update({}, wanted);
  EXPECT_EQ(verdict().rule, "platform: loopback address");
  wanted.ceiling = wanted.policy;
  grant(wanted);
  EXPECT_EQ(verdict().rule, "ceiling: default_action");
  wanted.ceiling->rules[0].target = must(egress::Range::parse("127.0.0.1"));
  grant(wanted);
  EXPECT_EQ(verdict().access, egress::Access::kInspected);
}

}  // namespace
}  // namespace airlock::gateway
