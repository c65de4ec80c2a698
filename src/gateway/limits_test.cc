#include <linux/netlink.h>

#include "gateway/test_rig.h"

namespace airlock::gateway {
namespace {

using egress::Decision;

TEST(RateLimit, LetsItsBurstThroughAndThenOneAtATime) {
  ManualClock clock;
  RateLimit limit{3, 1s};
  for (int i = 0; i < 3; ++i) EXPECT_TRUE(limit.admit(clock.now()));
  clock.advance(999ms);
  EXPECT_FALSE(limit.admit(clock.now()));
  clock.advance(1ms);
  EXPECT_TRUE(limit.admit(clock.now()));
  EXPECT_FALSE(limit.admit(clock.now()));
}

TEST(Journal, AFloodOfAllowedRequestsLeavesRoomForARefusal) {
  const ManualClock clock;
  Journal journal{clock};
  for (int i = 0; i < 1000; ++i)
    journal.record({.outcome = Decision::Outcome::kAllowed, .path = std::to_string(i)});
  for (int i = 0; i < 2; ++i) journal.record({.host = "\x1b\xff" + std::string(1000, 'a')});
  const auto taken = journal.take();
  ASSERT_EQ(taken.size(), egress::kMostPendingDecisions / 2 + 2);
  EXPECT_EQ(taken.rbegin()[1].host, "??" + std::string(egress::kLongestDecisionText - 2, 'a'));
  EXPECT_EQ(taken.rbegin()[1].count, 2);
  EXPECT_EQ(taken.back().kind, Decision::Kind::kDropped);
  EXPECT_EQ(taken.back().count, 1000 - egress::kMostPendingDecisions / 2);
}

TEST(Journal, HoldsSoManyAndNoMore) {
  const ManualClock clock;
  Journal journal{clock};
  for (int i = 0; i < 1000; ++i) journal.record({.path = std::to_string(i)});
  EXPECT_EQ(journal.take().size(), egress::kMostPendingDecisions);
}

TEST(AddressBook, ForgetsTheOldestName) {
  AddressBook book;
  for (size_t i = 0; i <= AddressBook::kMostEntries; ++i)
    book.note(address("203.0.113.1"), host(fmt::format("n{}", i)));
  const auto names = book.names_of(address("203.0.113.1"));
  EXPECT_EQ(names.size(), AddressBook::kMostEntries);
  EXPECT_EQ(names.back(), host("n1"));
}

// Only the kernel is asked: no packet is sent.
TEST(HostsOwn, IsWhatTheKernelDeliversLocallyOrCannotBeAskedAbout) {
  const Fd routes{::socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE)};
  EXPECT_TRUE(is_hosts_own(routes, address("127.0.0.9")));
  EXPECT_FALSE(is_hosts_own(routes, address("203.0.113.1")));
  EXPECT_TRUE(is_hosts_own(Fd{}, address("203.0.113.1")));
}

}  // namespace
}  // namespace airlock::gateway
