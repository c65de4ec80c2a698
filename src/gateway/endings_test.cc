// Peers that leave at a bad moment.
#include "gateway/test_rig.h"

namespace airlock::gateway {
namespace {

using testing::StartsWith;

TEST_F(Gateway, AGuestThatLeavesWhileItsRequestsWaitFreesTheOrigin) {
  for (const std::string& requests :
       {get("a.test") + get("a.test"), get("a.test", "Connection: upgrade\r\nUpgrade: websocket\r\n")}) {
    auto [guest, theirs] = must(make_socket_pair(SOCK_STREAM | SOCK_NONBLOCK));
    streams.take(std::move(theirs), origin.endpoint);
    must(write_all(guest, requests));
    const End end = accept();
    receive(*end, kEndOfHead);
    send(*end, "HTTP/1.1 103 Early Hints\r\n\r\n");
    must(run(wait_readable(guest)));
    guest.reset();  // With input unread, which is how a socket pair is reset.
    EXPECT_EQ(receive(*end), "");
  }
}

TEST_F(Gateway, AnOriginThatTiresOfWaitingForTheFirstRequestIsDialledAgain) {
  const End guest = dial();
  std::optional<Result<>> shaken;
  chores.spawn(store_in(shaken, guest->start_tls(must(peers.for_origin(host("a.test"), kOfferBoth)))));
  const End early = accept();
  must(prove_to_be(*early, "a.test"));
  must(run(early->finish()));
  receive(*early);

  ASSERT_TRUE(shaken && *shaken);
  const End end = arrive(*guest, get("a.test"), /*secure=*/true);
  send(*end, kEmptyReply);
  EXPECT_THAT(receive(*guest, kEndOfHead), StartsWith("HTTP/1.1 200"));
}

TEST_F(Gateway, WhatAnOriginSaidBeforeItStoppedReadingArrives) {
  grant({.policy = {{.allows_by_default = true}}});
  const End guest = dial("127.0.0.1");
  const End end = arrive(*guest, "SSH-2.0-x\r\n");
  receive(*end, "\n");
  loop.settle();
  guest->queue(std::string(16 * kKiB, 'x'));  // So much is sent at once, before the gateway can run.
  end->queue(std::string(16 * kKiB, 'y'));
  end->cut();
  EXPECT_EQ(receive(*guest).size(), 16 * kKiB);
}

}  // namespace
}  // namespace airlock::gateway
