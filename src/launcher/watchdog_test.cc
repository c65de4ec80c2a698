#include "launcher/watchdog.h"

#include <fcntl.h>
#include <sys/file.h>

#include "launcher/client.h"
#include "launcher/firecracker.h"
#include "launcher/jail.h"
#include "launcher/test_node.h"
#include "watchdog/protocol.h"

namespace airlock::launcher {
namespace {

using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

void send_signal(const Process& process, int number) {
  ASSERT_EQ(::syscall(SYS_pidfd_send_signal, process.pidfd.get(), number, nullptr, 0), 0);
}

TEST_F(WatchedNode, AJailRunsUntilTheLeaseEndsAndAgainOnceItIsExtended) {
  const auto lease = must(watch_over(settings));
  EXPECT_FALSE(lease->holds());
  const Process jail = start_jail(pulse);
  const Duration end = Lease::now() + 300ms;
  must(lease->extend_to(end));
  must(lease->extend_to(end - 1s));
  ASSERT_TRUE(eventually([&] { return pulse.last() > 0s || !lease->holds(); }));
  ASSERT_TRUE(freezes());
  EXPECT_GE(Lease::now(), end);
  EXPECT_FALSE(lease->holds());
  EXPECT_THAT(Loop{}.run(lease->wait_until_thawed(clock)), FailsWith(Code::kUnavailable, "lapsed"));

  const Duration last = pulse.last();
  RecordProperty("overrun_us", static_cast<int>((last - end) / 1us));
  send_signal(jail, SIGCONT);
  std::this_thread::sleep_for(50ms);
  EXPECT_EQ(pulse.last(), last);

  renew(*lease);
  EXPECT_TRUE(lease->holds());
  EXPECT_TRUE(pulse.goes_on());
}

TEST_F(WatchedNode, AJailIsFrozenThoughItsServerHasDiedAndAnotherNodesIsNot) {
  in_child([&] {
    const auto lease = must(watch_over(settings));
    start_jail(pulse);
    must(lease->extend_to(Lease::now() + 300ms));
    eventually([&] { return pulse.last() > 0s || !lease->holds(); });
  });
  const Settings first = std::exchange(settings, {.holder = to_hex(random_bytes(32))});
  const auto lease = must(watch_over(settings));
  const Pulse other;
  start_jail(other);
  renew(*lease);
  const std::string second = std::exchange(settings, first).holder;
  EXPECT_TRUE(freezes());
  EXPECT_TRUE(other.goes_on());
  must(halt(second));
}

TEST_F(WatchedNode, AForfeitKillsFrozenJailsBeforeTheyRunAgainAndRunningOnesToo) {
  const auto lease = must(watch_over(settings));
  const Process born_frozen = start_jail(pulse);
  Task<Result<>> forfeit = lease->forfeit(clock);
  must(lease->extend_to(Lease::now() + 1h));  // On its heels.
  must(Loop{}.run(std::move(forfeit)));
  EXPECT_EQ(must(read_file(fence().jails() / "cgroup.events")).find("populated 0"), 0U);
  ASSERT_TRUE(eventually([&] { return born_frozen.has_ended(); }));
  EXPECT_EQ(pulse.last(), 0s);

  renew(*lease);
  const Process running = start_jail(pulse);
  ASSERT_TRUE(pulse.goes_on());
  must(Loop{}.run(lease->forfeit(clock)));
  EXPECT_FALSE(lease->holds());
  EXPECT_TRUE(eventually([&] { return running.has_ended(); }));
  EXPECT_TRUE(freezes());
}

TEST_F(WatchedNode, ASuccessorTakesOverTheLeaseAndLeavesOneWatchdog) {
  auto lease = must(watch_over(settings));
  renew(*lease);
  start_jail(pulse);
  const Process first = watchdog();
  lease.reset();
  lease = must(watch_over(settings));
  EXPECT_TRUE(first.has_ended());
  EXPECT_FALSE(watchdog().has_ended());
  EXPECT_TRUE(lease->holds());
  EXPECT_TRUE(pulse.goes_on());

  // With no watchdog to ask, as after a reboot, the lease is over.
  watchdog().end();
  EXPECT_THAT(lease->check_watchdog(), FailsWith(Code::kUnavailable, "ended"));
  EXPECT_FALSE(Loop{}.run(lease->forfeit(clock)));
  lease = must(watch_over(settings));
  EXPECT_TRUE(lease->check_watchdog());
  EXPECT_FALSE(lease->holds());
  EXPECT_TRUE(freezes());
}

TEST_F(WatchedNode, ASuccessorThatNeverRenewsFreezesAtTheInheritedEnd) {
  auto lease = must(watch_over(settings));
  must(lease->extend_to(Lease::now() + 300ms));
  std::ignore = Loop{}.run(lease->wait_until_thawed(clock));
  lease = must(watch_over(settings));
  start_jail(pulse);
  EXPECT_TRUE(freezes());
  EXPECT_FALSE(lease->holds());
}

TEST_F(WatchedNode, TheWatchdogEndsOnlyWhenTheLeaseTheJailsAndTheServerHave) {
  auto lease = must(watch_over(settings));
  const Process jail = start_jail(pulse);
  lease = must(watch_over(settings));  // The frozen jail has a copy of the first one's socket.
  const Process dog = watchdog();
  lease.reset();
  const Path proc = path_of(dog.directory);
  const auto waits_with_no_server = [&] {
    return !file_exists(proc / fmt::format("fd/{}", +watchdog::kServerFd)) &&
           read_file(proc / "syscall").value_or("").starts_with(fmt::format("{} ", SYS_poll));
  };
  EXPECT_TRUE(eventually(waits_with_no_server));
  jail.end();
  EXPECT_TRUE(eventually([&] { return dog.has_ended(); }));
  EXPECT_TRUE(is_frozen());
  must(leases().release_all_but_kept());

  const Duration end = Lease::now() + 200ms;
  must(must(watch_over(settings))->extend_to(end));
  EXPECT_TRUE(eventually([&] { return !file_exists(fence().home()); }));
  EXPECT_GE(Lease::now(), end);
  EXPECT_FALSE(leases().take(life.id, kDefaultResources));
}

TEST_F(WatchedNode, TheWatchdogHasNothingOfItsServers) {
  const TempDir directory;
  const Fd inheritable{::open((directory / "lock").c_str(), O_CREAT | O_RDWR, 0600)};
  const auto lease = must(watch_over(settings));
  const Process dog = watchdog();
  const Path proc = path_of(dog.directory);
  EXPECT_EQ(must(list_directory(proc / "fd")).size(), size_t{watchdog::kDescriptorCount});
  for (const std::string& number : must(list_directory(proc / "fd"))) {
    EXPECT_NE(read_symlink(proc / "fd" / number), directory / "lock");
  }
  for (const char* const standard : {"fd/0", "fd/1", "fd/2"}) {
    EXPECT_THAT(read_symlink(proc / standard).native(), EndsWith("null"));
  }
  for (const char* const space : {"ns/mnt", "ns/net", "ns/pid"}) {
    EXPECT_NE(read_symlink(proc / space), read_symlink(Path{"/proc/self"} / space));
  }
  EXPECT_THAT(must(list_directory(proc / "root")), IsEmpty());
  EXPECT_THAT(must(read_file(proc / "environ")), IsEmpty());
  EXPECT_THAT(must(read_file(proc / "maps")), Not(HasSubstr("launcher_test")));
  EXPECT_THAT(must(read_file(proc / "status")), HasSubstr("CapPrm:\t0000000000000002"));
}

TEST_F(WatchedNode, AnEndInThePastThawsNothingAndTheLatestThereIsDoes) {
  const auto lease = must(watch_over(settings));
  start_jail(pulse);
  for (const Duration end : {Duration::min(), Duration{-1}, Duration{1}}) must(lease->extend_to(end));
  EXPECT_THAT(Loop{}.run(lease->wait_until_thawed(clock)), FailsWith(Code::kUnavailable, "lapsed"));
  EXPECT_EQ(pulse.last(), 0s);
  must(lease->extend_to(Duration::max()));
  EXPECT_TRUE(pulse.goes_on());
}

TEST_F(WatchedNode, AWatchdogThatDoesNotAnswerIsWaitedForUntilADeadline) {
  const auto lease = must(watch_over(settings));
  send_signal(watchdog(), SIGSTOP);
  Loop loop;
  ManualClock manual;
  TaskGroup tasks{loop.executor()};
  std::optional<Result<>> outcome;
  tasks.spawn(store_in(outcome, lease->forfeit(manual)));
  for (const Duration step : {29s, 1s}) {
    loop.settle();
    EXPECT_FALSE(outcome);
    manual.advance(step);
  }
  loop.run(tasks.join());
  EXPECT_THAT(outcome.value(), FailsWith(Code::kTimeout, "watchdog"));
}

TEST_F(WatchedNode, ANodeKeepsNoJailThatIsOutsideItsFence) {
  const Process outside = start_jail(pulse);
  ASSERT_TRUE(pulse.goes_on());
  const auto lease = must(watch_over(settings));
  renew(*lease);
  const Pulse second;
  const Process inside = start_jail(second);
  ASSERT_TRUE(second.goes_on());
  EXPECT_EQ(must(leases().release_all_but_kept()).size(), 1U);
  EXPECT_TRUE(outside.has_ended());
  EXPECT_FALSE(inside.has_ended());
}

TEST_F(WatchedNode, ASingleMachineEndsANodesJailsAndNeverItsOwn) {
  const auto lease = must(watch_over(settings));
  const Process nodes = start_jail(pulse);
  must(stop_watching(settings.holder));
  EXPECT_TRUE(nodes.has_ended());
  EXPECT_EQ(pulse.last(), 0s);
  EXPECT_FALSE(lease->check_watchdog());
  EXPECT_FALSE(file_exists(fence().home()));

  settings.is_watched = false;
  start_jail(pulse);
  ASSERT_TRUE(pulse.goes_on());
  must(stop_watching(settings.holder));
  EXPECT_TRUE(pulse.goes_on());
}

TEST_F(WatchedNode, AnAdoptionEndsAGatewayThatWasFrozenWhileItWasStillRoot) {
  const auto lease = must(watch_over(settings));
  renew(*lease);
  const Process vmm = start_jail(pulse);
  ASSERT_TRUE(pulse.goes_on());
  must(fence().freeze());
  Leases found = leases();
  const Leases::Kept kept = must(found.release_all_but_kept()).at(0);
  Process unborn;
  if (must(fork_into(kept.lease.cgroup, unborn.pidfd)) == 0) ::_exit(0);

  const auto program = make_firecracker({});
  std::vector<Fd> ends;
  const auto jail = must(Jail::adopt(kept, *program, found, ends));
  EXPECT_TRUE(unborn.has_ended());
  EXPECT_FALSE(vmm.has_ended());
}

// With the real launcher. Its jails are born frozen, so they never miss their VMM.
struct WatchedLauncher : WatchedNode {
  void SetUp() override {
    WatchedNode::SetUp();
    if (IsSkipped()) return;
    lease = must(watch_over(settings));
    const Fd lock = must(open_file(directory / "lock", O_RDWR | O_CREAT));
    ASSERT_EQ(::flock(lock.get(), LOCK_EX), 0);
    Connection connection = must(fork_launcher(settings, lock));
    process.pidfd = must(duplicate(connection.process.get()));
    launcher.emplace(std::move(connection));
  }

  void TearDown() override {
    launcher.reset();
    WatchedNode::TearDown();
  }

  JailHandle start(Loop& loop) {
    std::vector<Fd> files(count_files(Layers::kBase));
    for (Fd& file : files) file = must(open_file(directory / "file", O_RDWR | O_CREAT));
    return must(loop.run(launcher->start({.life = life, .resources = kDefaultResources}, std::move(files))));
  }

  bool is_locked() const {
    return ::flock(must(open_file(directory / "lock", O_RDWR)).get(), LOCK_EX | LOCK_NB) < 0;
  }

  TempDir directory;
  std::shared_ptr<Lease> lease;
  Process process;
  std::optional<Launcher> launcher;
};

TEST_F(WatchedLauncher, KillsAndRemovesAFrozenJail) {
  Loop loop;
  JailHandle jail = start(loop);
  const auto cgroups = [&] {
    auto names = must(list_directory(fence().jails()));
    std::erase_if(names, [](const std::string& name) { return !name.starts_with("sbx_"); });
    return names;
  };
  EXPECT_EQ(members_of(fence().jails() / cgroups().at(0)).size(), 2U);  // With its gateway.
  EXPECT_TRUE(freezes());
  jail.kill();
  EXPECT_EQ(must(loop.run(with_deadline(clock, 30s, "wait", jail.ending()))).signal, SIGKILL);
  EXPECT_THAT(cgroups(), IsEmpty());
}

TEST_F(WatchedLauncher, LeavesTheDataDirectorysLockToNoJailThatWasBornFrozen) {
  Loop loop;
  const JailHandle jail = start(loop);
  EXPECT_TRUE(is_locked());
  process.end();
  EXPECT_TRUE(eventually([&] { return !is_locked(); }));
}

TEST_F(WatchedLauncher, FreezesTheJailsIfTheWatchdogIsKilled) {
  renew(*lease);
  start_jail(pulse);
  ASSERT_TRUE(pulse.goes_on());
  watchdog().end();
  EXPECT_TRUE(freezes());
}

}  // namespace
}  // namespace airlock::launcher
