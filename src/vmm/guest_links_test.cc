#include "vmm/guest_links.h"

#include <sys/socket.h>

#include "base/loop.h"
#include "base/test_support.h"

namespace airlock::vmm {
namespace {

TEST(GuestLinks, ATapThatHasGoneMeansThatTheVmHasEnded) {
  Loop loop;
  Link link = kAgentLink;
  link.tap = "no-such-tap";
  Fd socket{::socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
  const auto links = std::make_shared<GuestLinks>();
  EXPECT_THAT(loop.run(links->connect(std::move(socket), link, 1)),
              FailsWith(Code::kUnavailable, "the VM has ended"));
}

}  // namespace
}  // namespace airlock::vmm
