// What a new policy does to traffic that is under way.
#include "gateway/test_rig.h"

namespace airlock::gateway {
namespace {

using testing::EndsWith;

TEST_F(Gateway, AnUpdateCutsARequestThatItDeniesAndNoOther) {
  egress::Rule only_get = allow("a.test");
  only_get.protocol = egress::Protocol::kHttp;
  only_get.methods = {"GET"};
  const End reader = dial();
  const End reading = arrive(*reader, get("a.test"));
  const End writer = dial();
  const End writing = arrive(*writer, "PUT / HTTP/1.1\r\nHost: a.test\r\nContent-Length: 6\r\n\r\nabc");
  EXPECT_THAT(receive(*writing, "abc"), EndsWith("abc"));

  allow_only({only_get});
  writer->queue("def");
  EXPECT_FALSE(run(writer->flush()));
  EXPECT_EQ(receive(*writing), "");
  send(*reading, kEmptyReply);
  EXPECT_EQ(receive(*reader, kEndOfHead), kEmptyReply);
}

TEST_F(Gateway, AnUpdateThatDeniesANameCutsWhatWasRelayedUnread) {
  grant({.policy = {{.allows_by_default = true}}});
  const End guest = dial("127.0.0.1");
  const End end = arrive(*guest, get("b.test"));
  EXPECT_EQ(receive(*end, kEndOfHead), get("b.test"));
  grant({.policy = {{.rules = {{.target = host("b.test")}}, .allows_by_default = true}}});
  EXPECT_FALSE(run(end->fill()));
}

TEST_F(Gateway, AnUpdateThatOnlyAllowsANameCutsNothing) {
  grant({.policy = {{.allows_by_default = true}}});
  const End guest = dial("127.0.0.1");
  const End end = arrive(*guest, get("b.test"));
  grant({.policy = {{.rules = {allow("a.test")}, .allows_by_default = true}}});
  end->queue(kEmptyReply);
  EXPECT_TRUE(run(end->flush()));
  EXPECT_EQ(receive(*guest, kEndOfHead), kEmptyReply);
}

TEST_F(Gateway, AnUpdateThatDeniesANameCutsAStreamToItsAddress) {
  grant({.policy = {{.allows_by_default = true}}});
  context.book.note(address("127.0.0.1"), host("b.test"));
  const End guest = dial("127.0.0.1");
  const End end = arrive(*guest, "SSH-2.0-x\r\n");
  receive(*end, "\n");
  grant({.policy = {{.rules = {{.target = host("b.test")}}, .allows_by_default = true}}});
  guest->queue("more");
  EXPECT_FALSE(run(guest->flush()));
}

TEST_F(Gateway, AnUpdateToDownloadsOnlyCutsAGetThatIsSendingABody) {
  const End guest = dial();
  const End end = arrive(*guest, get("a.test", "Content-Length: 6\r\n") + "abc");
  receive(*end, "abc");
  egress::Rule only_get = allow("a.test");
  only_get.methods = {"GET"};
  allow_only({only_get});
  guest->queue("def");
  EXPECT_FALSE(run(guest->flush()));
}

TEST_F(Gateway, AnUpdateCutsARequestWhoseCredentialItTakesAway) {
  give_secret();
  const End guest = dial_tls("a.test");
  const End end =
      arrive(*guest, "PUT / HTTP/1.1\r\nHost: a.test\r\nContent-Length: 9\r\n\r\nabc", /*secure=*/true);
  receive(*end, "abc");
  give_secret();
  send(*guest, "def");
  EXPECT_EQ(receive(*end, "def"), "def");

  allow_only({allow("a.test")});
  guest->queue("ghi");
  EXPECT_FALSE(run(guest->flush()));
}

}  // namespace
}  // namespace airlock::gateway
