#include <sys/resource.h>

#include "gateway/name_service.h"
#include "gateway/test_rig.h"

namespace airlock::gateway {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::StartsWith;

TEST_F(Gateway, DialsTheNameAndNotTheAddressThatTheGuestChose) {
  const End guest = dial("198.51.100.66");
  const End end = arrive(*guest, get("A.Test."));
  EXPECT_EQ(receive(*end, kEndOfHead), get("a.test"));
  send(*end, kEmptyReply);
  EXPECT_EQ(receive(*guest, kEndOfHead), kEmptyReply);
}

TEST_F(Gateway, RefusesAnotherNameWithoutLookingItUpAndSaysWhy) {
  EXPECT_THAT(reply_to(get("b.test")),
              AllOf(StartsWith("HTTP/1.1 403"), HasSubstr("b.test"), HasSubstr("default_action")));
  EXPECT_THAT(lookups, IsEmpty());
  EXPECT_FALSE(origin_was_dialled());
}

TEST_F(Gateway, JudgesTheAddressThatANameResolvesTo) {
  answer = {127, 0, 0, 2};
  EXPECT_THAT(reply_to(get("a.test")), AllOf(StartsWith("HTTP/1.1 403"), HasSubstr("platform")));
}

TEST_F(Gateway, TellsAGuestNoPrivateAddress) {
  answer = {10, 0, 0, 7};
  EXPECT_THAT(must(run(addresses_for_guest(context, host("a.test")))),
              ElementsAre(placeholder_for(host("a.test"))));
}

TEST(Gatekeeper, RefusesAPublicAddressThatIsTheHostsOwn) {
  Gatekeeper gatekeeper{[](const egress::Address& asked) { return asked == address("203.0.113.1"); }};
  gatekeeper.update({}, {.policy = {{.allows_by_default = true}}});
  const auto allows = [&](std::string_view to) {
    return static_cast<bool>(gatekeeper.judge(
        {.traffic = egress::Traffic::kStream, .route = egress::Route::kByAddress, .address = address(to)}));
  };
  EXPECT_FALSE(allows("203.0.113.1"));
  EXPECT_TRUE(allows("203.0.113.2"));
}

TEST_F(Gateway, IgnoresAnAnswerToAnotherQuery) {
  forges_first = true;
  EXPECT_THAT(must(run(context.resolver.addresses(host("a.test"), dns::Type::kA))),
              ElementsAre(address("127.0.0.1")));
}

TEST_F(Gateway, RefusesAmbiguousFraming) {
  for (const std::string_view headers :
       {"Content-Length: 1\r\nTransfer-Encoding: chunked\r\n", "Content-Length: 1\r\nContent-Length: 2\r\n",
        "Transfer-Encoding: chunked, identity\r\n", "Transfer-Encoding : chunked\r\n", "Host: b.test\r\n",
        "X: y\r\n z\r\n", "X: y\nHost: b.test\r\n"}) {
    EXPECT_THAT(reply_to(get("a.test", headers)), StartsWith("HTTP/1.1 400")) << headers;
  }
  EXPECT_THAT(reply_to("GET http://b.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n"), StartsWith("HTTP/1.1 400"));
  EXPECT_FALSE(origin_was_dialled());
}

TEST_F(Gateway, WritesAllFramingItself) {
  const End guest = dial();
  const End end =
      arrive(*guest,
             "POST / HTTP/1.1\r\nHost: a.test\r\nTransfer-Encoding: chunked\r\nContent_Length: 1\r\n"
             "Connection: upgrade, host\r\nUpgrade: h2c\r\n\r\n02;x=y\r\nhi\r\n0\r\nHost: b.test\r\n\r\n");
  EXPECT_EQ(receive(*end, "0\r\n\r\n"),
            "POST / HTTP/1.1\r\nHost: a.test\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n");
}

TEST_F(Gateway, ABodyThatAnOriginMayIgnoreIsTheLastOnItsConnection) {
  const End guest = dial();
  const End end = arrive(*guest, get("a.test", "Content-Length: 2\r\n") + "hi");
  EXPECT_THAT(receive(*end, "hi"), HasSubstr("Connection: close"));
}

TEST_F(Gateway, TakesNoUpgradeThatWasNotAskedFor) {
  const End guest = dial();
  const End end = arrive(*guest, get("a.test"));
  send(*end, "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n");
  EXPECT_THAT(receive(*guest), StartsWith("HTTP/1.1 502"));
}

TEST_F(Gateway, ChecksTheAuthorityOfEveryRequestAgainstTheServerName) {
  allow_only({allow("a.test"), allow("b.test")});
  const End guest = dial_tls("a.test");
  const End end = arrive(*guest, get("a.test") + get("b.test"), /*secure=*/true);
  send(*end, kEmptyReply);
  EXPECT_THAT(receive(*guest),
              AllOf(StartsWith(std::string{kEmptyReply}), HasSubstr("differs from the server name")));
  EXPECT_EQ(receive(*end), get("a.test"));
}

TEST_F(Gateway, SendsNothingToAnOriginThatIsAnotherHost) {
  give_secret();
  const End guest = dial_tls("a.test");
  const End end = arrive(*guest, get("a.test"));
  EXPECT_FALSE(prove_to_be(*end, "b.test"));
  EXPECT_THAT(receive(*guest), AllOf(StartsWith("HTTP/1.1 502"), HasSubstr("hostname mismatch")));
}

TEST_F(Gateway, AddsASecretInPlaceOfTheGuestsHeaderAndMasksItsEcho) {
  give_secret();
  const End guest = dial_tls("a.test");
  const End end =
      arrive(*guest, get("a.test", "Authorization: mine\r\nConnection: authorization\r\n"), /*secure=*/true);
  EXPECT_THAT(receive(*end, kEndOfHead),
              AllOf(HasSubstr("authorization: Bearer hunter2222"), Not(HasSubstr("mine"))));
  send(*end, "HTTP/1.1 200 OK\r\nX: hunter2222\r\nContent-Length: 12\r\n\r\n<hunter");
  EXPECT_THAT(receive(*guest, kEndOfHead), HasSubstr("X: **********"));
  send(*end, "2222>");
  EXPECT_EQ(receive(*guest, ">"), "<**********>");
  EXPECT_THAT(context.journal.take(), ElementsAre(Field(&egress::Decision::detail, "key")));
}

TEST_F(Gateway, MasksTheCredentialsOfAProxyThatQuotesTheRequest) {
  egress::Platform platform = context.gatekeeper.platform();
  platform.proxy = {.endpoints = {origin.endpoint}, .authorization = "Basic dXNlcjpwdw=="};
  context.gatekeeper.update(platform, context.gatekeeper.grant());
  const End guest = dial();
  const End proxy = arrive(*guest, get("a.test"));
  send(*proxy, "HTTP/1.1 503 No\r\n\r\n" + receive(*proxy, kEndOfHead));
  must(run(proxy->finish()));
  EXPECT_THAT(receive(*guest), HasSubstr("Proxy-Authorization: Basic **********=="));
}

TEST_F(Gateway, AddsNoSecretWithoutTls) {
  give_secret();
  const End guest = dial();
  EXPECT_EQ(receive(*arrive(*guest, get("a.test")), kEndOfHead), get("a.test"));
}

TEST_F(Gateway, ANameThatIsDeniedOnAPortIsDeniedAtItsAddressToo) {
  const egress::Rule denial{.label = "no", .target = host("b.test"), .ports = {origin.endpoint.port}};
  grant({.policy = {{.rules = {denial}, .allows_by_default = true}}});
  const End stranger = dial("127.0.0.1");
  const End end = arrive(*stranger, "SSH-2.0-x\r\n");
  EXPECT_EQ(receive(*end, "\n"), "SSH-2.0-x\r\n");
  context.journal.take();

  context.book.note(address("127.0.0.1"), host("b.test"));
  const End guest = dial("127.0.0.1");
  send(*guest, "SSH-2.0-x\r\n");
  EXPECT_EQ(receive(*guest), "");
  EXPECT_FALSE(origin_was_dialled());
  EXPECT_THAT(context.journal.take(), ElementsAre(Field(&egress::Decision::rule, "no")));
}

TEST_F(Gateway, RewritesAPathOnlyWhereARuleReadsIt) {
  egress::Rule rule = allow("a.test");
  rule.methods = {"GET"};
  const auto first_line = [&] {
    allow_only({rule});
    const End guest = dial();
    return receive(*arrive(*guest, "GET /a//%62 HTTP/1.1\r\nHost: a.test\r\n\r\n"), " HTTP");
  };
  EXPECT_EQ(first_line(), "GET /a//%62 HTTP");
  rule.path_prefixes = {"/a"};
  EXPECT_EQ(first_line(), "GET /a/b HTTP");
}

TEST_F(Gateway, AnExemptAddressShowsTheOriginsOwnHandshake) {
  grant({.policy = {{.rules = {allow("a.test")},
                     .exemptions = {{.target = must(egress::Range::parse("127.0.0.0/8"))}}}}});
  const End guest = dial();
  std::optional<Result<>> shaken;
  chores.spawn(store_in(shaken, guest->start_tls(must(peers.for_origin(host("a.test"), kOfferHttp1)))));
  const End end = accept();
  must(prove_to_be(*end, "a.test"));
  send(*guest, "not HTTP\n");
  EXPECT_EQ(receive(*end, "\n"), "not HTTP\n");
}

TEST_F(Gateway, HoldsSoManyConnectionsAndNoMore) {
  std::vector<Fd> guests;
  const auto connect = [&] {
    auto [ours, theirs] = must(make_socket_pair(SOCK_STREAM | SOCK_NONBLOCK));
    guests.push_back(std::move(ours));
    streams.take(std::move(theirs), {.address = address("203.0.113.1"), .port = 80});
    loop.settle();
  };
  rlimit files{};
  ::getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &files);
  while (guests.size() < kMostConnections) connect();
  EXPECT_THAT(context.journal.take(), IsEmpty());
  connect();
  EXPECT_THAT(context.journal.take(),
              ElementsAre(Field(&egress::Decision::rule, "gateway: too many connections")));
  EXPECT_EQ(streams.size(), kMostConnections);
}

}  // namespace
}  // namespace airlock::gateway
