#include <sys/socket.h>

#include "base/loop.h"
#include "base/test_support.h"
#include "vmm/compatibility.h"
#include "vmm/console.h"
#include "vmm/installation.h"
#include "vmm/qemu/qemu.h"
#include "vmm/qemu/qmp.h"

namespace airlock::vmm {
namespace {

using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::Not;

// The test plays the VMM, at the far end of a socket.
struct Peer : ::testing::Test {
  Peer() {
    auto ends = must(make_socket_pair(SOCK_STREAM));
    stream = make_stream(loop.executor(), std::move(ends.first));
    far = std::move(ends.second);
  }
  void TearDown() override { loop.run(tasks.cancel_and_join()); }

  void say(std::string_view text) {
    must(write_all(far, text));
    loop.settle();
  }

  Loop loop;
  ManualClock clock;
  std::unique_ptr<Stream> stream;
  Fd far;
  TaskGroup tasks{loop.executor()};
};

struct ConsoleTest : Peer {
  ConsoleTest() { tasks.spawn(console.drain(*stream, clock)); }
  Console console;
};

TEST_F(ConsoleTest, GivesTheLastLinesAsPlainText) {
  for (size_t line = 0; line < Console::kKeptLines; ++line) say(fmt::format("line {}\r\n", line));
  say("\x1b[2Jpanic\xff\r\n");
  EXPECT_TRUE(console.last_lines().starts_with("line 1\nline 2\n"));
  EXPECT_THAT(console.last_lines(), EndsWith("\n\\x1b[2Jpanic\\xff"));
}

TEST_F(ConsoleTest, KeepsABoundedTailOfAFloodAndRestsBetweenReads) {
  say(std::string(Console::kKeptBytes, 'x'));
  say("the end");
  EXPECT_THAT(console.last_lines(), Not(EndsWith("the end")));
  clock.advance(1s);
  loop.settle();
  EXPECT_THAT(console.last_lines(), EndsWith("the end"));
  EXPECT_EQ(console.last_lines().size(), Console::kKeptBytes);
}

struct QmpTest : Peer {
  QmpTest() {
    tasks.spawn(store_in(event, qmp.next_event()));
    tasks.spawn(store_in(reply, qmp.execute("stop")));
    loop.settle();
  }

  Qmp qmp{std::move(stream), "us"};
  std::optional<Result<std::string>> event;
  std::optional<Result<>> reply;
};

TEST_F(QmpTest, TellsTheGreetingRepliesAndEventsApart) {
  say("{\"QMP\": {}}\r\n{\"retu");
  EXPECT_FALSE(reply);
  say("rn\": {}, \"id\": \"us\"}\r\n{\"event\": \"STOP\"}\r\n");
  EXPECT_TRUE(reply.value());
  EXPECT_EQ(must(event.value()), "STOP");
}

TEST_F(QmpTest, PassesOnAnErrorsDescription) {
  say("{\"error\": {\"desc\": \"no room\"}, \"id\": \"us\"}\n");
  EXPECT_THAT(reply.value(), FailsWith(Code::kInternal, "no room"));
}

TEST_F(QmpTest, GivesUpOnAnEndlessLine) {
  say(std::string(Qmp::kLongestLine, ' '));
  EXPECT_FALSE(reply);
  say(" ");
  EXPECT_THAT(reply.value(), FailsWith(Code::kInternal, "too long"));
}

TEST_F(QmpTest, GivesUpOnAFlood) {
  const std::string line = "{}" + std::string(32 * kKiB - 3, ' ') + "\n";
  for (size_t sent = 0; sent < Qmp::kMostBetweenCommands; sent += line.size()) say(line);
  EXPECT_FALSE(event);
  say(" ");
  EXPECT_THAT(event.value(), FailsWith(Code::kInternal, "floods"));
}

TEST_F(QmpTest, GivesUpOnAReplyToNothing) {
  for (int reply_count = 0; reply_count < 2; ++reply_count) say("{\"return\": {}, \"id\": \"us\"}\n");
  EXPECT_THAT(event.value(), FailsWith(Code::kInternal, "nobody asked"));
}

TEST_F(QmpTest, IgnoresAReplyToAnEarlierServer) {
  say("{\"return\": {}, \"id\": \"them\"}\n");
  EXPECT_FALSE(reply);
  EXPECT_FALSE(event);
}

struct QemuRestore : Peer {
  QemuRestore() {
    tasks.spawn(store_in(fault, control->watch()));
    tasks.spawn(store_in(ran, control->run({.start = launcher::Start::kRestore})));
    loop.settle();
    answer(kDone);  // "cont"
  }

  // Gives the command that it has answered.
  std::string answer(std::string_view outcome) {
    std::string command(kKiB, '\0');
    command.resize(std::max<ssize_t>(0, ::recv(far.get(), command.data(), command.size(), MSG_DONTWAIT)));
    if (!command.empty()) say(fmt::format("{{{},{}\n", outcome, command.substr(command.rfind(R"("id")"))));
    return command;
  }

  static constexpr std::string_view kDone = R"("return":{})";
  std::unique_ptr<Control> control = kQemuDialect.control(std::move(stream), clock);
  std::optional<Error> fault;
  std::optional<Result<>> ran;
};

TEST_F(QemuRestore, NamesTheStateFileAndReturnsOnceTheGuestRuns) {
  EXPECT_THAT(answer(kDone), HasSubstr("file:/vm/state"));
  EXPECT_FALSE(ran);
  say("{\"event\": \"RESUME\"}\n");
  EXPECT_TRUE(ran.value());
}

TEST_F(QemuRestore, GivesADescriptorToAQemuThatKnowsNoFiles) {
  answer(R"("error":{"desc":"unknown migration protocol: file:/vm/state"})");
  EXPECT_THAT(answer(kDone), HasSubstr("fd:7"));
  say("{\"event\": \"RESUME\"}\n");
  EXPECT_TRUE(ran.value());
}

TEST_F(QemuRestore, PassesOnAnyOtherRefusal) {
  answer(R"("error":{"desc":"Too many open files"})");
  EXPECT_THAT(ran.value(), FailsWith(Code::kInternal, "Too many open files"));
}

TEST(Installation, FollowsItsSourceAndKeepsTheEarlierCopy) {
  const TempDir top;
  must(replace_file(top / "source", "old", 0600));
  const auto install = [&] {
    return top /
           must(install_files(top.path(), launcher::Build::Program::kQemu, {{"program", top / "source"}}))
               .name();
  };
  const Path first = install();
  EXPECT_EQ(install(), first);
  must(replace_file(top / "source", "newer", 0600));
  EXPECT_EQ(must(read_file(install() / "program")), "newer");
  EXPECT_EQ(must(read_file(first / "program")), "old");
}

TEST(Installation, OfFirecrackerIsKnownByItsBytesWhateverTheirDate) {
  const TempDir top;
  const auto build_of = [&](std::string_view bytes, Duration date) {
    must(replace_file(top / "source", bytes, 0600));
    last_write_time(top / "source", std::filesystem::file_time_type{date});
    return must(install_files(top.path(), launcher::Build::Program::kFirecracker,
                              {{"program", top / "source"}}))
        .name();
  };
  EXPECT_EQ(build_of("one", 1h), build_of("one", 2h));
  EXPECT_NE(build_of("one", 1h), build_of("two", 1h));
}

TEST(Compatibility, AHostMayGainAFeatureButNotLoseOne) {
  const VmmIdentity then{.version = "QEMU 7", .build = "old", .machine = "1", .host = "model:1 sse avx"};
  VmmIdentity now{.version = "QEMU 8", .build = "new", .machine = "1", .host = "model:1 sse avx avx2"};
  EXPECT_TRUE(check_compatible(then, now));
  now.host = "model:2 sse avx2";
  EXPECT_THAT(check_compatible(then, now), FailsWith(Code::kConflict, "lacks model:1, avx"));
}

TEST(Compatibility, TheLevelAndTheVirtualHardwareMustBeTheSame) {
  EXPECT_THAT(check_compatible({}, {.isolation = Isolation::kFirecracker}),
              FailsWith(Code::kConflict, "qemu-emulated"));
  EXPECT_THAT(check_compatible({.machine = "1"}, {.machine = "2"}), FailsWith(Code::kConflict, "revision 1"));
}

TEST(Compatibility, AClockRateMayBeHalfAPercentOut) {
  const auto fits = [](uint32_t khz) {
    return check_compatible({.host = clock_rate_word(2'000'000)}, {.host = clock_rate_word(khz)}).has_value();
  };
  EXPECT_TRUE(fits(1'990'000) && fits(2'010'000));
  EXPECT_FALSE(fits(1'989'999) || fits(2'010'001));
}

}  // namespace
}  // namespace airlock::vmm
