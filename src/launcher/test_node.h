// A node with a real watchdog and real cgroups, whose jails hold a process that only notes the time.
#pragma once

#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include "base/crypto.h"
#include "base/loop.h"
#include "base/test_support.h"
#include "launcher/fence.h"
#include "launcher/leases.h"
#include "launcher/spawn.h"
#include "launcher/watchdog.h"

namespace airlock::launcher {

inline bool eventually(const std::function<bool()>& holds) {
  for (const Duration end = Lease::now() + 30s; !holds(); std::this_thread::sleep_for(2ms)) {
    if (Lease::now() > end) return false;
  }
  return true;
}

// Runs `body` in a process of its own, whose failed expectations are the test's.
inline void in_child(const std::function<void()>& body) {
  std::fflush(stdout);
  const pid_t child = ::fork();
  if (child == 0) {
    try {
      body();
    } catch (const std::exception& error) {
      ADD_FAILURE() << error.what();
    }
    std::fflush(stdout);
    ::_exit(::testing::Test::HasFailure() ? 1 : 0);
  }
  int status = -1;
  ::waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

// When a jail's process last ran, or zero. It is shared with all children.
class Pulse {
 public:
  Pulse() = default;
  Pulse(const Pulse&) = delete;
  ~Pulse() { ::munmap(last_, sizeof *last_); }

  void beat() const { *last_ = Lease::now(); }
  Duration last() const { return *last_; }
  bool goes_on() const {
    return eventually([this, since = Lease::now()] { return last() > since; });
  }

 private:
  std::atomic<Duration>* last_ = static_cast<std::atomic<Duration>*>(
      ::mmap(nullptr, sizeof *last_, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
};

struct WatchedNode : ::testing::Test {
  void SetUp() override {
    if (::geteuid() != 0) GTEST_SKIP() << "cgroups need root";
  }

  void TearDown() override {
    if (::geteuid() == 0) must(halt(settings.holder));
  }

  Fence fence() const { return must(Fence::of(settings.holder)); }

  Leases leases() const {
    return {leases_directory(), settings.holder,
            must(settings.is_watched ? fence().parents(settings.uses_host_cgroups) : CgroupParents::find())};
  }

  // A jail that is kept, made as the launcher makes one.
  Process start_jail(const Pulse& beating) const {
    const Leases::Lease place = must(leases().take(life.id, kDefaultResources));
    must(leases().keep(place.uid, {.life = life}));
    Process process;
    if (must(fork_into(place.cgroup, process.pidfd)) > 0) return process;
    ::close_range(0, ~0U, 0);
    const auto console = make_pipe();  // Its standard output, which an adoption looks for.
    if (!place.cgroup.join() || ::syscall(SYS_setuid, place.uid) < 0) ::_exit(1);
    for (;; ::usleep(1000)) beating.beat();
  }

  bool is_frozen() const { return must(read_file(fence().jails() / "cgroup.events")).contains("frozen 1"); }
  bool freezes() const {
    return eventually([this] { return is_frozen(); });
  }

  Process watchdog() const {
    std::vector<Process> found = members_of(fence().watchdog());
    EXPECT_EQ(found.size(), 1U);
    return std::move(found.at(0));
  }

  void renew(Lease& lease, Duration longer = 1h) {
    must(lease.extend_to(Lease::now() + longer));
    must(Loop{}.run(lease.wait_until_thawed(clock)));
  }

  Settings settings{.holder = to_hex(random_bytes(32)), .gateway = "not a program"};
  SandboxRef life{.id = SandboxId::random()};
  SystemClock clock;
  Pulse pulse;
};

}  // namespace airlock::launcher
