#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <thread>

#include "base/child.h"
#include "base/packet.h"
#include "base/test_support.h"
#include "launcher/filter.h"
#include "launcher/leases.h"
#include "launcher/mounts.h"
#include "launcher/privileges.h"
#include "launcher/protocol.h"
#include "launcher/qemu_filter.h"

namespace airlock::launcher {
namespace {

using ::testing::ElementsAre;
using ::testing::ExitedWithCode;

TEST(StartRequest, EachSizeIsRefusedJustOutsideItsRange) {
  for (const auto size : {&Resources::vcpu, &Resources::memory_mib, &Resources::disk_mib}) {
    StartRequest least{.resources = kLeastResources};
    StartRequest most{.resources = kMostResources};
    EXPECT_TRUE(validate(least));
    EXPECT_TRUE(validate(most));
    --(least.resources.*size);
    ++(most.resources.*size);
    EXPECT_THAT(validate(least), FailsWith(Code::kInvalid, "resources"));
    EXPECT_THAT(validate(most), FailsWith(Code::kInvalid, "resources"));
  }
}

TEST(StartRequest, AValueThatNamesNothingIsRefused) {
  EXPECT_FALSE(validate({.isolation = static_cast<Isolation>(3), .resources = kDefaultResources}));
  EXPECT_FALSE(validate({.start = static_cast<Start>(2), .resources = kDefaultResources}));
  EXPECT_FALSE(validate({.layers = static_cast<Layers>(2), .resources = kDefaultResources}));
  EXPECT_FALSE(decode<StartRequest>("short"));
}

TEST(StartRequest, ABuildMustBeOfItsLevelsVmm) {
  EXPECT_THAT(validate({.isolation = Isolation::kFirecracker, .resources = kDefaultResources}),
              FailsWith(Code::kInvalid, "build"));
}

TEST(Build, HasOneNameWhichLeadsNowhereElse) {
  const Build build{.program = Build::Program::kFirecracker, .number = 0xAB};
  EXPECT_EQ(Build::parse(build.name()), build);
  for (const char* const name :
       {"", "release", "qemu-", "qemu-ab", "qemu-00000000000000AB", "../qemu-00000000000000ab"}) {
    EXPECT_EQ(Build::parse(name), std::nullopt) << name;
  }
}

TEST(Packet, ArrivesEvenIfItsSenderClosedWithOthersUnread) {
  auto [near, far] = must(make_socket_pair(SOCK_SEQPACKET));
  must(send_packet(near, "never read"));
  must(send_packet(far, "last words"));
  far.reset();
  EXPECT_EQ(must(receive_packet(near)).bytes, "last words");
}

TEST(Process, GivesRootNoConsoleButAPipe) {
  const auto console_of = [](const Fd& output) {
    const Child child = must(Child::start({.argv = {"sleep", "600"}, .output = output.get()}));
    return must(Process::hold(child.pid(), must(duplicate(child.pidfd().get())))).open_console();
  };
  const TempDir directory;
  EXPECT_TRUE(console_of(must(make_pipe()).write));
  EXPECT_THAT(console_of(must(open_file(directory / "file", O_WRONLY | O_CREAT))),
              FailsWith(Code::kInvalid, "replaced"));
  ASSERT_EQ(::mkfifo((directory / "named").c_str(), 0600), 0);
  EXPECT_THAT(console_of(must(open_file(directory / "named", O_RDWR))),
              FailsWith(Code::kInvalid, "replaced"));
}

TEST(Process, FindsAFileOfTheRightTypeAndOwnerAndFollowsNoLink) {
  const TempDir directory;
  must(replace_file(directory / "file", "", 0600));
  create_symlink(directory / "file", directory / "link");
  const Child child = must(Child::start({.argv = {"sleep", "600"}}));
  const Process process = must(Process::hold(child.pid(), must(duplicate(child.pidfd().get()))));
  const uid_t me = ::geteuid();
  EXPECT_TRUE(process.find((directory / "file").c_str(), S_IFREG, me));
  EXPECT_THAT(process.find((directory / "file").c_str(), S_IFREG, me + 1),
              FailsWith(Code::kInvalid, "replaced"));
  EXPECT_FALSE(process.find((directory / "link").c_str(), S_IFREG, me));
  EXPECT_THAT(process.find("/dev/null", S_IFREG, 0), FailsWith(Code::kInvalid, "replaced"));
}

TEST(Packet, CarriesWorkingDescriptorsOrAnError) {
  const auto [near, far] = must(make_socket_pair(SOCK_SEQPACKET));
  EXPECT_THAT(receive_packet(far), FailsWith(Code::kExhausted, ""));

  Pipe pipe = must(make_pipe());
  std::vector<Fd> sent;
  sent.push_back(std::move(pipe.write));
  must(send_reply(near, std::move(sent)));
  must(write_all(must(parse_reply(must(receive_packet(far)), 1)).front(), "x"));
  std::string got(2, '\0');
  EXPECT_EQ(must(read_some(pipe.read, got)), 1U);

  must(send_reply(near, fail(Code::kInvalid, "no good")));
  EXPECT_THAT(parse_reply(must(receive_packet(far)), 1), FailsWith(Code::kUnavailable, "no good"));
}

TEST(Mounts, OnlyARegularFileIsGivenToAJail) {
  for (const char* const path : {"/", "/dev/null"}) {
    EXPECT_THAT(detached_mount_of(must(open_file(path, O_RDONLY))), FailsWith(Code::kInvalid, "regular"));
  }
}

TEST(Mounts, AFileThatItsSenderMayNotReadIsNotGivenToAJail) {
  const TempDir directory;
  must(replace_file(directory / "file", "", 0600));
  for (const int flags : {O_PATH, O_WRONLY}) {
    EXPECT_THAT(detached_mount_of(must(open_file(directory / "file", flags))),
                FailsWith(Code::kInvalid, "reading"));
  }
}

TEST(CgroupParents, OnV1LieBelowThisProcessesOwn) {
  const TempDir top;
  for (const char* const name : {"cpu", "memory/team:a", "pids"}) must(make_directories(top / name));
  must(replace_file(top / "own", "3:pids:/not/mounted\n2:memory:/team:a\n1:cpu,cpuacct:/\n0::/\n", 0600));
  EXPECT_THAT(must(CgroupParents::find(top.path(), top / "own")).distinct(),
              ElementsAre(top / "cpu/airlock", top / "memory/team:a/airlock", top / "pids/airlock"));
  must(remove_tree(top / "pids"));
  EXPECT_THAT(CgroupParents::find(top.path(), top / "own"), FailsWith(Code::kUnsupported, "pids"));
}

TEST(CgroupParents, OnV2NeedAllThreeControllers) {
  const TempDir top;
  must(replace_file(top / "cgroup.controllers", "cpuset cpu io memory pids\n", 0600));
  EXPECT_THAT(must(CgroupParents::find(top.path())).distinct(), ElementsAre(top / "airlock"));
  must(replace_file(top / "cgroup.controllers", "cpuset io memory pids\n", 0600));
  EXPECT_THAT(CgroupParents::find(top.path()), FailsWith(Code::kUnsupported, "cpu"));
}

TEST(Leases, ReleasingKillsTheHoldersProcessesAndNoOthers) {
  if (::geteuid() != 0) GTEST_SKIP() << "cgroups need root";
  const TempDir directory;
  const CgroupParents parents = must(CgroupParents::find());
  Leases mine{directory.path(), "me", parents};
  Leases theirs{directory.path(), "me too", parents};
  const auto sleeper_in = [](const Leases::Lease& lease) {
    Child child = must(Child::start({.argv = {"sleep", "600"}}));
    for (const Path& cgroup : lease.cgroup.directories()) {
      must(write_setting(cgroup / "cgroup.procs", std::to_string(child.pid())));
    }
    return child;
  };
  const auto my_lease = must(mine.take(SandboxId::random(), kDefaultResources));
  const auto their_lease = must(theirs.take(SandboxId::random(), kDefaultResources));
  EXPECT_NE(my_lease.uid, their_lease.uid);
  Child my_child = sleeper_in(my_lease);
  Child their_child = sleeper_in(their_lease);

  // A kept lease counts only while a process of its own uid is in it, and this one is root's.
  must(mine.keep(my_lease.uid, {.life = {.id = SandboxId::random()}}));
  must(mine.release_all_but_kept());
  EXPECT_EQ(must(my_child.wait(60s)).signal, SIGKILL);
  EXPECT_FALSE(file_exists(my_lease.cgroup.directories().front()));
  EXPECT_THAT(their_child.wait(0s), FailsWith(Code::kTimeout, ""));
  must(theirs.release_all_but_kept());
  EXPECT_THAT(must(list_directory(directory.path())), ElementsAre());
}

TEST(Privileges, TypingIntoATerminalIsRefusedHoweverTheRequestIsSpelt) {
  const auto attempt = [](unsigned long request) {
    const Pipe not_a_terminal = must(make_pipe());  // So that without the filter the error is ENOTTY.
    must(forbid_typing());
    ::_exit(::ioctl(not_a_terminal.read.get(), request, "x") < 0 && errno == EPERM ? 0 : 1);
  };
  EXPECT_EXIT(attempt(TIOCSTI), ExitedWithCode(0), "");
  EXPECT_EXIT(attempt(TIOCSTI | 1UL << 32), ExitedWithCode(0), "");
}

// Exits with 0 if `holds` is true under the filter.
void under_the_filter(bool (*holds)()) {
  const std::string filter = must(compile_qemu_filter());
  ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  must(load_filter(filter));
  ::_exit(holds() ? 0 : 1);
}

TEST(QemuFilter, AllowsThreadsButNoSocketProcessOrNamespace) {
  const auto a_thread_runs = [] {
    bool ran = false;
    std::thread{[&] { ran = true; }}.join();
    return ran;
  };
  const auto no_socket = [] { return ::socket(AF_UNIX, SOCK_STREAM, 0) < 0 && errno == ENOSYS; };
  const auto no_process = [] { return ::fork() < 0 && errno == ENOSYS; };
  const auto no_namespace = [] { return ::unshare(CLONE_NEWUSER) < 0 && errno == ENOSYS; };
  for (const auto holds : {+a_thread_runs, +no_socket, +no_process, +no_namespace}) {
    EXPECT_EXIT(under_the_filter(holds), ExitedWithCode(0), "");
  }
}

TEST(QemuFilter, AnswersTheOpeningOfTheMemoryFileWithDescriptorZero) {
  const auto holds = [] {
    return ::open("/no/such", O_RDWR) == 0 && ::open("/no/such", O_RDWR | O_CLOEXEC) < 0;
  };
  EXPECT_EXIT(under_the_filter(+holds), ExitedWithCode(0), "");
}

}  // namespace
}  // namespace airlock::launcher
