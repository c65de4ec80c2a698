#include "wire/gateway.h"

#include "base/test_support.h"
#include "wire/frame.h"

namespace airlock::wire {
namespace {

using egress::Decision;

egress::Hostname name(std::string_view text) { return egress::Hostname::parse(text).value(); }
egress::Range range(std::string_view text) { return must(egress::Range::parse(text)); }
egress::Endpoint endpoint(std::string_view text) { return egress::Endpoint::parse(text, 53).value(); }

template <typename Message>
std::string body_of(const Message& message) {
  return must(to_frame(message)).substr(sizeof(FrameHeader));
}

Result<FromGateway> received(const FromGateway& message) { return parse_from_gateway(body_of(message)); }

GatewaySetup a_full_setup() {
  const egress::Policy policy{
      .rules = {{.label = "egress.allow[0]",
                 .allows = true,
                 .target = name("api.example.com"),
                 .protocol = egress::Protocol::kHttp,
                 .ports = {443, 65535},
                 .methods = {"GET", "HEAD"},
                 .path_prefixes = {"/v1"}},
                {.target = egress::Wildcard{name("example.org")}},
                {.target = egress::Wildcard{}},
                {.target = range("2001:db8::/32"), .protocol = egress::Protocol::kUdp}},
      .allows_udp_by_default = true,
      .exemptions = {{.target = name("pinned.example.com"), .ports = {8443}}}};
  return {.build = "abc",
          .platform = {.reachable = {range("10.0.0.0/8")},
                       .blocked = {range("203.0.113.7")},
                       .resolvers = {endpoint("192.0.2.1"), endpoint("[2001:db8::1]:5353")},
                       .proxy = {{.endpoints = {endpoint("192.0.2.2:3128")},
                                  .authorization = "Basic eDp5",
                                  .bypass = {name("near.example.com")}}}},
          .grant = {.policy = policy,
                    .ceiling = {{.allows_by_default = true, .intercepts_tls = false}},
                    .credentials = {{.label = "gh",
                                     .host = name("example.com"),
                                     .port = 8443,
                                     .path_prefix = "/owner",
                                     .methods = {"POST"},
                                     .header = "authorization",
                                     .value = "Bearer \xff",
                                     .masks = {"\xff", "/w=="}}},
                    .header_rules = {{.label = "key",
                                      .target = name("example.com"),
                                      .headers = {{.name = "x-key", .value = "k \xff"}},
                                      .masks = {"\xff"}}},
                    .socks = {{.host = name("proxy.example.com"),
                               .port = 1080,
                               .username = "me",
                               .password = "word",
                               .tls = {{.server_name = endpoint("192.0.2.3").address, .roots = "PEM"}}}},
                    .resolvers = {{endpoint("192.0.2.53")}},
                    .explains_refusals = false},
          .certificate = std::string{"\0\1", 2},
          .key = "key"};
}

TEST(ToGateway, EachMessageArrivesAsItWasSent) {
  for (const ToGateway& message :
       {ToGateway{a_full_setup()}, ToGateway{GatewaySetup{}}, ToGateway{TakeDecisions{}}}) {
    EXPECT_TRUE(must(parse_to_gateway(body_of(message))) == message);
  }
}

TEST(ToGateway, ACeilingThatAllowsNothingIsNotTheSameAsNone) {
  const ToGateway message = GatewaySetup{.grant = {.ceiling = {{.intercepts_tls = false}}}};
  EXPECT_TRUE(must(parse_to_gateway(body_of(message))) == message);
}

TEST(ToGateway, NeitherIsAnEmptyListOfResolversNorTlsWithNoSettings) {
  const ToGateway message =
      GatewaySetup{.grant = {.socks = {{.host = name("a.test"), .tls = egress::Socks::Tls{}}},
                             .resolvers = std::vector<egress::Endpoint>{}}};
  EXPECT_TRUE(must(parse_to_gateway(body_of(message))) == message);
}

TEST(ToGateway, NoPartOfASetupPassesForOne) {
  const std::string body = body_of(ToGateway{a_full_setup()});
  for (size_t size = 0; size < body.size(); ++size)
    EXPECT_FALSE(parse_to_gateway(body.substr(0, size))) << size;
}

TEST(ToGateway, ASetupMustFitAFrame) {
  EXPECT_TRUE(to_frame(ToGateway{GatewaySetup{.key = std::string(kMaxFrameSize - 16, 'x')}}));
  EXPECT_THAT(to_frame(ToGateway{GatewaySetup{.key = std::string(kMaxFrameSize, 'x')}}),
              FailsWith(Code::kTooLarge, ""));
}

TEST(FromGateway, EachMessageArrivesAsItWasSent) {
  const Decision decision{.time = Time{1'900'000'000s},
                          .kind = Decision::Kind::kHttp,
                          .outcome = Decision::Outcome::kFailed,
                          .host = "example.com",
                          .port = 65535,
                          .method = "GET",
                          .path = "/a b",
                          .rule = "egress.allow[0]",
                          .detail = "refused",
                          .count = 3};
  for (const FromGateway& message :
       std::vector<FromGateway>{GatewayHello{}, GatewayHello{"abc"}, SetupDone{}, DecisionsPending{},
                                Decisions{}, Decisions{decision, {}}}) {
    EXPECT_TRUE(must(received(message)) == message);
  }
}

TEST(FromGateway, HasAtMostWhatAGatewayHolds) {
  EXPECT_TRUE(received(Decisions(egress::kMostPendingDecisions)));
  EXPECT_THAT(received(Decisions(egress::kMostPendingDecisions + 1)),
              FailsWith(Code::kUnavailable, "too many"));
}

TEST(FromGateway, EachTextIsMadeShortAndPrintable) {
  const std::string longest(egress::kLongestDecisionText, 'x');
  for (const auto text :
       {&Decision::host, &Decision::method, &Decision::path, &Decision::rule, &Decision::detail}) {
    Decisions sent(3);
    sent[0].*text = longest;
    sent[1].*text = longest + "y";
    sent[2].*text = "a\n\x1b\x7f\xc3z";
    const auto got = std::get<Decisions>(must(received(sent)));
    EXPECT_EQ(got[0].*text, longest);
    EXPECT_EQ(got[1].*text, longest);
    EXPECT_EQ(got[2].*text, "a????z");
  }
}

TEST(FromGateway, AValueThatMeansNothingIsRefused) {
  for (const Decision& decision :
       {Decision{.time = Time{-1ns}}, Decision{.kind = static_cast<Decision::Kind>(6)},
        Decision{.outcome = static_cast<Decision::Outcome>(3)}, Decision{.count = 0}}) {
    EXPECT_THAT(received(Decisions{decision}), FailsWith(Code::kUnavailable, "malformed"));
  }
  EXPECT_FALSE(parse_from_gateway(""));
  EXPECT_FALSE(parse_from_gateway("\x22\x01\x7f"));
}

TEST(FromGateway, ACountIsNeverTooLargeToAddUp) {
  const auto got = std::get<Decisions>(must(received(Decisions{{.count = UINT64_MAX}})));
  EXPECT_EQ(got.front().count, UINT32_MAX);
}

}  // namespace
}  // namespace airlock::wire
