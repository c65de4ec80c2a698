#include "vmm/watched_jail.h"

#include <sys/socket.h>

#include "base/loop.h"
#include "base/test_support.h"

namespace airlock::vmm {
namespace {

Task<Result<>> never_answered() {
  co_await Notifier{}.wait();
  co_return Result<>{};
}

// The test plays the launcher, and a VMM that says nothing.
struct SilentVmm : ::testing::Test {
  SilentVmm() {
    std::vector<Fd> ends(launcher::kJailEndCount);
    std::tie(fate, ends[launcher::kFate]) = must(make_socket_pair(SOCK_SEQPACKET));
    jail.emplace(clock, 60s, [this] { return is_frozen; }, launcher::JailHandle{std::move(ends)});
    tasks.spawn(store_in(answer, jail->ask("check on the VMM", never_answered())));
    loop.settle();
  }
  void TearDown() override { loop.run(tasks.cancel_and_join()); }

  bool is_killed_within(Duration time) {
    for (; time > 0s; time -= 1s) {
      clock.advance(1s);
      loop.settle();
    }
    return receive_packet(fate).has_value();
  }

  Loop loop;
  ManualClock clock;
  bool is_frozen = false;
  Fd fate;
  std::optional<WatchedJail> jail;
  std::optional<Result<>> answer;
  TaskGroup tasks{loop.executor()};
};

TEST_F(SilentVmm, IsKilledWhenThePatienceEndsAndNotBefore) {
  EXPECT_FALSE(is_killed_within(59s));
  EXPECT_TRUE(is_killed_within(1s));
}

TEST_F(SilentVmm, IsSparedWhileItIsFrozenAndThenHasTheWholePatienceAgain) {
  EXPECT_FALSE(is_killed_within(59s));
  is_frozen = true;
  EXPECT_FALSE(is_killed_within(10min));
  is_frozen = false;
  EXPECT_FALSE(is_killed_within(60s));
  EXPECT_TRUE(is_killed_within(1s));
}

}  // namespace
}  // namespace airlock::vmm
