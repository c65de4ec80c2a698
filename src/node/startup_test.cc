#include "node/startup.h"

#include <deque>

#include "agent/test_script.h"
#include "base/loop.h"
#include "base/test_support.h"
#include "wire/frame.h"
#include "wire/guest.pb.h"

namespace airlock::node {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;

// Each dial finds the next of the processes that the test has laid out.
struct StartupTest : ::testing::Test {
  ~StartupTest() override { loop.run(tasks.cancel_and_join()); }

  static void say(agent::Script& script, const wire::Reply& reply) {
    std::string bytes;
    must(wire::append_frame(bytes, reply));
    script.say(bytes);
  }

  static void end(agent::Script& script, uint32_t status) {
    wire::Reply reply;
    reply.mutable_exit()->set_code(status);
    say(script, reply);
  }

  agent::Script& add_process(const std::string& id, const std::string& printed = "") {
    agent::Script& script = scripts.emplace_back();
    script.hangs_up = false;
    wire::Reply reply;
    wire::Process& process = *reply.mutable_attached()->mutable_process();
    process.set_pid(7);
    process.mutable_command()->set_id(id);
    process.mutable_command()->add_argv("program");
    process.mutable_command()->set_cwd("/");
    say(script, reply);
    if (printed.empty()) return script;
    reply.mutable_output()->set_seq(1);
    reply.mutable_output()->set_position(printed.size());
    reply.mutable_output()->set_data(printed);
    say(script, reply);
    return script;
  }

  Task<Result<std::unique_ptr<Stream>>> dial() {
    co_return std::make_unique<agent::ScriptedStream>(scripts.at(dialled++));
  }

  void begin(Startup startup) {
    tasks.spawn(
        store_in(outcome, run_startup(std::bind_front(&StartupTest::dial, this), clock, std::move(startup),
                                      [this](std::string_view text) { heard.emplace_back(text); })));
    loop.settle();
  }

  void pass(Duration time) {
    clock.advance(time);
    loop.settle();
  }

  Loop loop;
  ManualClock clock;
  std::deque<agent::Script> scripts;
  size_t dialled = 0;
  std::vector<std::string> heard;
  std::optional<Result<>> outcome;
  TaskGroup tasks{loop.executor()};
};

TEST_F(StartupTest, TheCheckIsRepeatedUntilItSucceedsAndOnlyItsNewsIsPassedOn) {
  add_process("start", "listening");
  end(add_process("ready-1", "not yet"), 1);
  end(add_process("ready-2", "not yet"), 1);
  end(add_process("ready-3", "there"), 0);
  begin({.start = {"serve"}, .ready = {"check"}});
  pass(1s);
  EXPECT_FALSE(outcome);
  pass(1s);
  EXPECT_TRUE(outcome.value());
  EXPECT_THAT(heard, ElementsAre("listening", "not yet", "there"));
}

TEST_F(StartupTest, AStartThatFailsIsNamedWithItsStatusAndTheEndOfItsOutputAsText) {
  agent::Script& service = add_process("start", "lost" + std::string(kMostQuotedBytes, '.') + "\x1b[2J");
  add_process("ready-1");
  begin({.start = {"serve", "--port", "80"}, .ready = {"check"}});
  end(service, 3);
  loop.settle();
  EXPECT_THAT(outcome.value(),
              AllOf(FailsWith(Code::kInvalid, "`serve --port 80` exited with status 3; its last output: ..."),
                    FailsWith(Code::kInvalid, "...\\x1b[2J")));
}

TEST_F(StartupTest, AStartThatSucceedsHasLeftItsServiceBehind) {
  end(add_process("start"), 0);
  agent::Script& check = add_process("ready-1");
  begin({.start = {"daemon"}, .ready = {"check"}});
  EXPECT_FALSE(outcome);
  end(check, 0);
  loop.settle();
  EXPECT_TRUE(outcome.value());
}

TEST_F(StartupTest, WithoutACheckAStartHasAMomentToFail) {
  add_process("start");
  begin({.start = {"serve"}});
  pass(kStartGrace - 1ms);
  EXPECT_FALSE(outcome);
  pass(1ms);
  EXPECT_TRUE(outcome.value());
}

TEST_F(StartupTest, GivesUpAtTheLimitAndNotBefore) {
  end(add_process("ready-1", "refused\n"), 7);
  add_process("ready-2");
  begin({.ready = {"check"}});
  pass(kReadinessLimit - 1s);
  EXPECT_FALSE(outcome);
  pass(1s);
  EXPECT_THAT(outcome.value(),
              FailsWith(Code::kTimeout,
                        "`check` did not succeed within 10 minutes: it last exited with status 7; "
                        "its last output: refused"));
}

}  // namespace
}  // namespace airlock::node
