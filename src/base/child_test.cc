#include "base/child.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "base/defer.h"
#include "base/test_support.h"

namespace airlock {
namespace {

using testing::HasSubstr;

Command shell(const std::string& script) { return {.argv = {"sh", "-c", script}}; }

// Whether every process that holds the other end lets go of it soon.
bool hangs_up(const Fd& pipe) {
  pollfd end{.fd = pipe.get()};
  return ::poll(&end, 1, 10'000) == 1;
}

TEST(Child, ReportsItsStatusAndEachStream) {
  const Captured run = must(run_and_capture(shell("echo out; echo err >&2; exit 3")));
  EXPECT_EQ(run.status, ExitStatus{.code = 3});
  EXPECT_EQ(run.output, "out\n");
  EXPECT_EQ(run.errors, "err\n");
  EXPECT_EQ(must(run_and_capture(shell("kill -TERM $$"))).status.text(), "was killed by signal 15");
}

TEST(Child, ArgumentsStayText) {
  EXPECT_EQ(must(run_and_capture({.argv = {"printf", "%s|", "$HOME; *", ""}})).output, "$HOME; *||");
  EXPECT_THAT(Child::start({.argv = {"echo", std::string{"a\0b", 3}}}), FailsWith(Code::kInvalid, "NUL"));
}

TEST(Child, AProgramThatCannotRunIsAnErrorOfTheStart) {
  EXPECT_THAT(Child::start({.argv = {"airlock-no-such-program"}}), FailsWith(Code::kNotFound, "no program"));
  const TempDir dir;
  must(replace_file(dir / "text", "not a program", 0755));
  const Result<Child> child = Child::start({.argv = {dir / "text"}});
  ASSERT_FALSE(child);
  EXPECT_THAT(child.error().message, HasSubstr("Exec format error"));
}

TEST(Child, AddedVariablesReplaceInheritedOnes) {
  const std::string listing =
      "\n" + must(run_and_capture({.argv = {"env"}, .environment = {{"PATH", "/nowhere"}}})).output;
  EXPECT_THAT(listing, HasSubstr("\nPATH=/nowhere\n"));
  EXPECT_EQ(listing.find("\nPATH="), listing.rfind("\nPATH="));
}

TEST(Child, ReadsTheChosenInput) {
  Pipe pipe = must(make_pipe());
  must(write_all(pipe.write, "hello"));
  pipe.write.reset();
  EXPECT_EQ(must(run_and_capture({.argv = {"cat"}, .input = pipe.read.get()})).output, "hello");
}

TEST(Child, InheritsNoStrayDescriptor) {
  const Fd leaky{::fcntl(STDERR_FILENO, F_DUPFD, 100)};
  EXPECT_EQ(must(run_and_capture(shell(fmt::format("test -e /proc/$$/fd/{}", leaky.get())))).status.code, 1);
}

TEST(Child, InheritsNoIgnoredOrBlockedSignal) {
  const auto before = std::signal(SIGPIPE, SIG_IGN);
  const Defer restore{[&] { std::signal(SIGPIPE, before); }};
  const std::string status = must(run_and_capture({.argv = {"cat", "/proc/self/status"}})).output;
  EXPECT_THAT(status, testing::ContainsRegex("SigBlk:.0{16}\nSigIgn:.[0-9a-f]{8}[08]0{7}"));
}

TEST(Child, AWaitThatTimesOutLeavesItRunning) {
  Child child = must(Child::start({.argv = {"sleep", "30"}}));
  EXPECT_THAT(child.wait(10ms), FailsWith(Code::kTimeout, "still running"));
  must(child.signal(SIGTERM));
  EXPECT_EQ(must(child.wait(10s)), ExitStatus{.signal = SIGTERM});
  EXPECT_EQ(must(child.wait()), ExitStatus{.signal = SIGTERM});
  EXPECT_TRUE(child.signal(SIGTERM));
}

TEST(Child, IsKilledAtTheDeadlineEvenIfItNeverStopsWriting) {
  Pipe held = must(make_pipe());
  EXPECT_THAT(run_and_capture({.argv = {"yes"}, .errors = held.write.get()}, {.limit = 50ms}),
              FailsWith(Code::kTimeout, "yes did not end within 0.05 s"));
  held.write.reset();
  EXPECT_TRUE(hangs_up(held.read));
}

TEST(Child, OnlyTheEndOfLongOutputIsKept) {
  EXPECT_EQ(must(run_and_capture({.argv = {"seq", "100000"}}, {.keep_bytes = 13})).output, "99999\n100000\n");
}

TEST(Child, CaptureDoesNotWaitForADescendantThatHoldsTheOutput) {
  const Pipe lifeline = must(make_pipe());
  Command command = shell("exec 3<&0; cat <&3 & echo done");
  command.input = lifeline.read.get();
  EXPECT_EQ(must(run_and_capture(command, {.limit = 10s})).output, "done\n");
}

TEST(Child, DiesWithTheThreadThatStartedIt) {
  std::optional<Child> child;
  std::thread{[&] { child.emplace(must(Child::start({.argv = {"sleep", "30"}}))); }}.join();
  EXPECT_EQ(must(child->wait(10s)), ExitStatus{.signal = SIGKILL});
}

TEST(Child, AContainedOneLeavesNoProcessOrMountBehind) {
  if (::geteuid() != 0) GTEST_SKIP() << "needs root";
  const TempDir dir;
  Pipe held = must(make_pipe());
  const Captured run = must(run_and_capture({
      .argv = {"sh", "-c", R"(setsid sleep 30 & mount -t tmpfs none "$0" && touch "$0/file" && echo $$)",
               dir.path()},
      .errors = held.write.get(),
      .contained = true,
  }));
  held.write.reset();
  EXPECT_EQ(run.output, "1\n");
  EXPECT_TRUE(hangs_up(held.read));
  EXPECT_FALSE(file_exists(dir / "file"));
}

TEST(FindProgram, LooksInSbinAndNeverInTheWorkingDirectory) {
  const TempDir dir;
  must(replace_file(dir / "local", "#!/bin/sh\n", 0755));
  const std::string path = std::getenv("PATH");
  const Path directory = std::filesystem::current_path();
  const Defer restore{[&] {
    ::setenv("PATH", path.c_str(), 1);
    std::filesystem::current_path(directory);
  }};
  ::setenv("PATH", ":.", 1);
  std::filesystem::current_path(dir.path());
  EXPECT_EQ(find_program("local"), std::nullopt);
  EXPECT_EQ(find_program("./local"), "./local");
  EXPECT_EQ(find_program("chroot"), "/usr/sbin/chroot");
}

}  // namespace
}  // namespace airlock
