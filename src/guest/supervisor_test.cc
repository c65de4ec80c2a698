// What the protocol promises of processes, with real children. tests/e2e has the rest, in real guests.
#include <thread>

#include "guest/test_agent.h"

namespace airlock::guest {
namespace {

using agent::ById;
using agent::Exit;
using agent::ProcessSpec;
using agent::ProcessStream;
using agent::SignalScope;

struct Outcome {
  std::string output;
  int gaps = 0;
  Exit exit;
};

class Processes : public testing::Test {
 protected:
  void SetUp() override {
    for (const Path root : {"/sys/fs/cgroup", "/sys/fs/cgroup/unified"}) {
      const Path group = root / fmt::format("airlock-test-{}", ::getpid());
      if (::getuid() == 0 && file_exists(root / "cgroup.controllers") && make_directory(group, 0755)) {
        cgroup = group;
        guest.emplace(cgroup);
        if (file_exists(cgroup / "cgroup.kill")) return;
      }
    }
    GTEST_SKIP() << "needs root, and cgroup v2 on Linux 5.14 or later";
  }

  void TearDown() override {
    if (cgroup.empty()) return;
    const Cgroup all{cgroup};
    all.signal(SIGKILL);
    const Fd events = must(all.open_events());
    for (int tries = 0; Cgroup::is_populated(events) && tries < 3000; ++tries)
      std::this_thread::sleep_for(10ms);
    guest.reset();
    all.remove_with_subgroups();
  }

  static ProcessSpec shell(std::string id, std::string script) {
    return {.id = std::move(id), .argv = {"sh", "-c", std::move(script)}, .user = "root", .open_input = true};
  }

  ProcessStream start(ProcessSpec spec) { return must(guest->run(guest->connect().start(std::move(spec)))); }

  ProcessStream attach(agent::ProcessSelector process, uint64_t position) {
    return must(guest->run(guest->connect().attach(std::move(process), position)));
  }

  std::string next_output(ProcessStream& stream) {
    return std::get<agent::Output>(must(guest->run(stream.next()))).data;
  }

  Outcome finish(ProcessStream stream) {
    Outcome outcome;
    while (true) {
      const agent::ProcessEvent event = must(guest->run(stream.next()));
      if (const auto* output = std::get_if<agent::Output>(&event)) outcome.output += output->data;
      if (std::holds_alternative<agent::Gap>(event)) ++outcome.gaps;
      if (const auto* exit = std::get_if<Exit>(&event)) {
        outcome.exit = *exit;
        return outcome;
      }
    }
  }

  void close_input(std::string id) { must(guest->run(guest->connect().close_input(ById{std::move(id)}))); }

  Result<> signal(std::string id, int number, SignalScope scope) {
    return guest->run(guest->connect().signal(ById{std::move(id)}, number, scope));
  }

  bool is_populated() const { return Cgroup::is_populated(must(Cgroup{cgroup}.open_events())); }

  Path cgroup;
  std::optional<TestAgent> guest;
};

TEST_F(Processes, StartingAKnownIdAttaches) {
  const Outcome first = finish(start(shell("p", "echo $$; exit 3")));
  const Outcome retry = finish(start(shell("p", "echo again")));
  EXPECT_EQ(retry.output, first.output);
  EXPECT_EQ(retry.exit.code, 3);
}

TEST_F(Processes, AFailedStartNamesItsCauseAndLeavesNothing) {
  const auto reason = [&](ProcessSpec spec) {
    return guest->run(guest->connect().start(std::move(spec))).error().details.at(1).value;
  };
  EXPECT_EQ(reason({.id = "p", .argv = {"no-such-program"}, .user = "root"}), "program_not_found");
  EXPECT_EQ(reason({.id = "p", .argv = {"/etc/passwd"}, .user = "root"}), "program_not_executable");
  EXPECT_EQ(reason({.id = "p", .argv = {"true"}, .user = "root", .cwd = "/no/such"}), "bad_directory");
  EXPECT_EQ(reason({.id = "p", .argv = {"true"}, .user = "no-such-user"}), "unknown_user");
  EXPECT_THAT(guest->run(guest->connect().get_process(ById{"p"})), FailsWith(Code::kNotFound, "no such"));
  EXPECT_FALSE(file_exists(cgroup / "1"));
}

TEST_F(Processes, ACommandThatWouldBeMisreadIsRefused) {
  const auto refusal = [&](ProcessSpec spec) { return guest->run(guest->connect().start(std::move(spec))); };
  EXPECT_THAT(refusal({.id = "p", .user = "root"}), FailsWith(Code::kInvalid, "needs a program"));
  EXPECT_THAT(refusal(shell("p", {"true\0x", 6})), FailsWith(Code::kInvalid, "NUL"));
  EXPECT_THAT(refusal({.id = "p", .argv = {"true"}, .user = "root", .env = {{"A=B", "C"}}}),
              FailsWith(Code::kInvalid, "A=B"));
}

TEST_F(Processes, APidOrATagSelectsAProcessRunningOrFinished) {
  ProcessSpec spec = shell("p", "cat");
  spec.tag = "web";
  const uint32_t pid = start(spec).pid();
  agent::Client client = guest->connect();
  EXPECT_EQ(must(guest->run(client.list_processes())).at(0).spec.tag, "web");
  must(guest->run(client.write_input(agent::ByPid{pid}, std::string(kMiB, 'x'))));
  must(guest->run(client.close_input(agent::ByTag{"web"})));
  EXPECT_EQ(finish(attach(agent::ByTag{"web"}, 0)).output.size(), kMiB);
  EXPECT_TRUE(must(guest->run(client.get_process(agent::ByPid{pid}))).exit);
  EXPECT_THAT(must(guest->run(client.list_processes())), testing::IsEmpty());
  EXPECT_THAT(guest->run(client.write_input(ById{"p"}, "x")), FailsWith(Code::kConflict, "closed"));
}

TEST_F(Processes, AReaderCanJoinFromNow) {
  ProcessStream first = start(shell("p", "echo old; cat; echo new"));
  EXPECT_EQ(next_output(first), "old\n");
  ProcessStream second = attach(ById{"p"}, agent::kFromNow);
  close_input("p");
  EXPECT_EQ(finish(std::move(second)).output, "new\n");
}

TEST_F(Processes, TheFastestReaderLosesNothingAndOneThatFellOutIsTold) {
  ProcessStream slow = start(shell("p", "cat; head -c 20000000 /dev/zero"));
  ProcessStream fast = attach(ById{"p"}, 0);
  close_input("p");
  const Outcome whole = finish(std::move(fast));
  EXPECT_EQ(whole.output.size(), 20'000'000);
  EXPECT_EQ(whole.gaps, 0);
  EXPECT_GT(finish(std::move(slow)).gaps, 0);
}

TEST_F(Processes, AllLogsTogetherAreBoundedAndTheLargestPay) {
  finish(start(shell("quiet", "echo kept")));
  constexpr int kLoud = 8;
  for (int i = 0; i < kLoud; ++i) finish(start(shell(std::to_string(i), "head -c 3000000 /dev/zero")));
  size_t kept = 0;
  for (int i = 0; i < kLoud; ++i) kept += finish(attach(ById{std::to_string(i)}, 0)).output.size();
  EXPECT_LE(kept, 16 * kMiB);
  EXPECT_EQ(finish(attach(ById{"quiet"}, 0)).output, "kept\n");
}

TEST_F(Processes, AForgottenProcessWithLiveChildrenKeepsNoLog) {
  const auto loud = [&](const std::string& id) {
    ProcessSpec spec = shell(id, "sleep 300 & head -c 3000000 /dev/zero");
    spec.argv.resize(wire::kMaxArguments, std::string(128, 'x'));  // So heavy that only five are remembered.
    finish(start(spec));
  };
  for (int i = 0; i < 20; ++i) loud(std::to_string(i));
  EXPECT_THAT(guest->run(guest->connect().get_process(ById{"14"})), FailsWith(Code::kNotFound, "no such"));
  size_t kept = 0;
  for (int i = 15; i < 20; ++i) kept += finish(attach(ById{std::to_string(i)}, 0)).output.size();
  EXPECT_GT(kept, 8 * kMiB);
}

TEST_F(Processes, ARetryStartsWhatNeverRanButNotWhatWasForgotten) {
  const auto retry = [&](const std::string& id) {
    return guest->run(guest->connect().start(shell(id, "echo ran"), 0, agent::Attempt::kRetry));
  };
  for (int i = 0; i < 7; ++i) {
    ProcessSpec heavy = shell(std::to_string(i), "true");
    heavy.argv.resize(wire::kMaxArguments, std::string(128, 'x'));
    finish(start(heavy));
  }
  EXPECT_THAT(retry("0"), FailsWith(Code::kNotFound, "no such"));
  EXPECT_EQ(finish(must(retry("6"))).output, "");
  EXPECT_EQ(finish(must(retry("new"))).output, "ran\n");
}

TEST_F(Processes, EveryByteComesBeforeTheExitAndOnlyTheLast1024AreKept) {
  for (int i = 0; i <= 1024; ++i) {
    const std::string id = std::to_string(i);
    ASSERT_EQ(finish(start({.id = id, .argv = {"echo", id}, .user = "root"})).output, id + "\n");
  }
  agent::Client client = guest->connect();
  EXPECT_THAT(guest->run(client.get_process(ById{"0"})), FailsWith(Code::kNotFound, "no such"));
  EXPECT_TRUE(guest->run(client.get_process(ById{"1"})));
}

TEST_F(Processes, ASignalReachesOnePidOrTheWholeTree) {
  ProcessStream stream = start(shell("p", "setsid sleep 300 & echo ready; wait"));
  next_output(stream);
  must(signal("p", SIGTERM, SignalScope::kProcess));
  EXPECT_EQ(finish(std::move(stream)).exit.signal, SIGTERM);
  EXPECT_TRUE(is_populated());
  must(signal("p", SIGKILL, SignalScope::kTree));
  EXPECT_FALSE(is_populated());
  EXPECT_THAT(signal("p", 65, SignalScope::kTree), FailsWith(Code::kInvalid, "1 to 64"));

  ProcessStream parent = start(shell("q", "trap : USR1; sh -c 'echo ready; exec sleep 300'; exit $?"));
  next_output(parent);
  must(signal("q", SIGUSR1, SignalScope::kTree));
  EXPECT_EQ(finish(std::move(parent)).exit.code, 128 + SIGUSR1);
}

TEST_F(Processes, ATimeoutEndsTheTreeHoweverShortItIs) {
  for (const Duration timeout : {Duration{0}, Duration{200ms}}) {
    ProcessSpec spec = shell(std::to_string(timeout.count()), "setsid sleep 300 & sleep 300");
    spec.timeout = timeout;
    EXPECT_EQ(finish(start(spec)).exit.status, Exit::Status::kTimedOut);
    EXPECT_FALSE(is_populated());
  }
}

TEST_F(Processes, AGuestFullOfStreamsStillTakesAKill) {
  std::vector<ProcessStream> streams;
  streams.push_back(start(shell("p", "cat")));
  while (streams.size() < 512) streams.push_back(attach(ById{"p"}, 0));
  EXPECT_THAT(guest->run(guest->connect().attach(ById{"p"}, 0)), FailsWith(Code::kExhausted, "512"));
  must(signal("p", SIGKILL, SignalScope::kTree));
  EXPECT_EQ(finish(std::move(streams.back())).exit.signal, SIGKILL);
}

}  // namespace
}  // namespace airlock::guest
