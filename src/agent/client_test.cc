// The client against guests that lie, flood and stall. The tests in guest/ have it against the real agent.
#include "agent/client.h"

#include <sys/stat.h>

#include "agent/test_script.h"
#include "base/loop.h"
#include "base/test_support.h"
#include "wire/frame.h"
#include "wire/guest.pb.h"

namespace airlock::agent {
namespace {

using wire::Reply;

Reply done() {
  Reply reply;
  reply.mutable_done();
  return reply;
}

Reply refusal(int reason, std::string message) {
  Reply reply;
  reply.mutable_refusal()->set_reason(static_cast<wire::Refusal::Reason>(reason));
  reply.mutable_refusal()->set_message(std::move(message));
  return reply;
}

Reply file(std::string path = "/a") {
  Reply reply;
  reply.mutable_file()->set_path(std::move(path));
  reply.mutable_file()->set_mode(S_IFREG | 0644);
  return reply;
}

Reply reading(std::optional<uint64_t> length) {
  Reply reply;
  *reply.mutable_reading()->mutable_file() = file().file();
  if (length) reply.mutable_reading()->set_length(*length);
  return reply;
}

Reply process(std::string id = "p") {
  Reply reply;
  reply.mutable_process()->set_pid(7);
  wire::Command& command = *reply.mutable_process()->mutable_command();
  command.set_id(std::move(id));
  command.add_argv("true");
  command.set_cwd("/");
  return reply;
}

Reply attached(uint64_t position = 0, std::string id = "p") {
  Reply reply;
  *reply.mutable_attached()->mutable_process() = process(std::move(id)).process();
  reply.mutable_attached()->set_position(position);
  return reply;
}

Reply output(uint64_t seq, uint64_t position, std::string data, int source = 0) {
  Reply reply;
  reply.mutable_output()->set_source(static_cast<wire::Output::Source>(source));
  reply.mutable_output()->set_seq(seq);
  reply.mutable_output()->set_position(position);
  reply.mutable_output()->set_data(std::move(data));
  return reply;
}

Reply gap(uint64_t position) {
  Reply reply;
  reply.mutable_gap()->set_position(position);
  return reply;
}

Reply ended(uint32_t code, uint32_t signal) {
  Reply reply;
  reply.mutable_exit()->set_code(code);
  reply.mutable_exit()->set_signal(signal);
  return reply;
}

auto is_nonsense(const char* words) { return FailsWith(Code::kUnavailable, words); }

struct Rig {
  explicit Rig(const std::vector<Reply>& replies = {}) {
    for (const Reply& reply : replies) say(reply);
  }
  ~Rig() { loop.run(tasks.cancel_and_join()); }

  void say(const Reply& reply) {
    std::string bytes;
    must(wire::append_frame(bytes, reply));
    script.say(bytes);
  }

  void say_frame(wire::Frame::Kind kind, std::string_view body) {
    const auto header = wire::frame_header(kind, body.size());
    script.say(std::string{header.data(), header.size()}.append(body));
  }

  void say_data(std::string_view data) { say_frame(wire::Frame::Kind::kData, data); }

  template <typename T>
  void begin(std::optional<T>& outcome, Task<T> task) {
    script.hangs_up = false;
    tasks.spawn(store_in(outcome, std::move(task)));
    loop.settle();
  }

  void advance(Duration duration) {
    clock.advance(duration);
    loop.settle();
  }

  Loop loop;
  ManualClock clock;
  Script script;
  Client client{std::make_unique<ScriptedStream>(script), clock};
  TaskGroup tasks{loop.executor()};
};

TEST(Usage, ThatCannotBeIsNonsense) {
  const auto answered_by = [](uint64_t used, uint64_t total) {
    Reply reply;
    reply.mutable_usage()->set_disk_used(used);
    reply.mutable_usage()->set_disk_total(total);
    Rig rig{{reply}};
    return rig.loop.run(rig.client.usage());
  };
  EXPECT_EQ(must(answered_by(5, 5)).disk_used, 5U);
  EXPECT_THAT(answered_by(6, 5), is_nonsense("usage"));
  EXPECT_THAT(answered_by(0, kPositionLimit), is_nonsense("usage"));
}

Result<FileInfo> stat_answered_by(const Reply& reply) {
  Rig rig{{reply}};
  return rig.loop.run(rig.client.stat({.path = "/a"}));
}

// The event that follows three good bytes.
Result<ProcessEvent> second_event(const Reply& reply) {
  Rig rig{{attached(), output(1, 3, "abc"), reply}};
  ProcessStream stream = must(rig.loop.run(rig.client.attach(ById{"p"}, 0)));
  must(rig.loop.run(stream.next()));
  return rig.loop.run(stream.next());
}

TEST(Client, NoRefusalBlamesTheHostOrItsCaller) {
  for (int reason = -2; reason < 40; ++reason) {
    EXPECT_THAT(stat_answered_by(refusal(reason, "no")).error().code,
                testing::Not(testing::AnyOf(Code::kInternal, Code::kUnauthenticated, Code::kKeyReused,
                                            Code::kNoCapacity, Code::kUnavailable)));
  }
  EXPECT_THAT(stat_answered_by(refusal(wire::Refusal::NO_SPACE, "full")), FailsWith(Code::kNoSpace, "full"));
}

TEST(Client, ARefusalsTextIsShortAndPrintableAndKeepsItsEnd) {
  const auto outcome = stat_answered_by(refusal(1, "\x1b[2J\xff\n" + std::string(4000, 'x') + ": why"));
  EXPECT_THAT(outcome.error().message, testing::StartsWith("\\x1b[2J\\xff\\x0a"));
  EXPECT_THAT(outcome.error().message, testing::EndsWith(": why"));
  EXPECT_LT(outcome.error().message.size(), 600);
}

TEST(Client, GoesOnAfterARefusalButNotAfterNonsense) {
  Rig rig{{refusal(wire::Refusal::NOT_FOUND, "gone")}};
  EXPECT_THAT(rig.loop.run(rig.client.sync()), FailsWith(Code::kNotFound, "gone"));
  EXPECT_TRUE(rig.client.usable());
  rig.say(file());
  EXPECT_THAT(rig.loop.run(rig.client.sync()), is_nonsense("wrong kind"));
  EXPECT_FALSE(rig.client.usable());
  rig.say(done());
  EXPECT_THAT(rig.loop.run(rig.client.sync()), is_nonsense("has ended"));
}

TEST(Client, DoesNotTakeAnUnaskedReplyForTheNextCalls) {
  Rig rig{{done(), done()}};
  must(rig.loop.run(rig.client.sync()));
  EXPECT_THAT(rig.loop.run(rig.client.sync()), is_nonsense("has ended"));
}

TEST(Client, RefusesBrokenFrames) {
  using namespace std::string_view_literals;
  for (const auto& [bytes, words] : {std::pair{"\x7f\xff\xff\xff"sv, "a frame of"},
                                     {"\0\0\0\2\xff\xff"sv, "malformed"},
                                     {"\x80\0\0\2\x12\0"sv, "malformed"},
                                     {"\0\0\0\5\x12"sv, "has ended"}}) {
    Rig rig;
    rig.script.say(bytes);
    EXPECT_THAT(rig.loop.run(rig.client.sync()), is_nonsense(words));
  }
}

TEST(Client, ATricklingReplyTimesOutAtTheLimitAndNotBefore) {
  std::optional<Result<std::vector<FileInfo>>> outcome;
  Rig rig;
  rig.begin(outcome, rig.client.list({.path = "/"}, 1));
  rig.advance(kStepLimit - 1s);
  rig.say(file());
  rig.loop.settle();
  EXPECT_FALSE(outcome);
  rig.advance(1s);
  ASSERT_TRUE(outcome);
  EXPECT_THAT(*outcome, FailsWith(Code::kTimeout, "agent"));
  EXPECT_FALSE(rig.client.usable());
}

TEST(Client, ChecksWhatAFileClaims) {
  EXPECT_EQ(must(stat_answered_by(file("/a/\xff"))).name, "\uFFFD");
  EXPECT_TRUE(stat_answered_by(file("/" + std::string(4095, 'x'))));
  EXPECT_THAT(stat_answered_by(file("/" + std::string(4096, 'x'))), is_nonsense("malformed path"));
  EXPECT_THAT(stat_answered_by(file({"/a\0b", 4})), is_nonsense("malformed path"));
  EXPECT_THAT(stat_answered_by(file("a")), is_nonsense("not absolute"));
  EXPECT_THAT(stat_answered_by(file("/a/..")), is_nonsense("without a name"));

  Reply reply = file();
  reply.mutable_file()->set_modified(INT64_MAX);
  EXPECT_EQ(must(stat_answered_by(reply)).modified_at, Time{std::chrono::years{200}});
  for (size_t i = 0; i <= wire::kMaxAttributes; ++i) reply.mutable_file()->add_attributes();
  EXPECT_THAT(stat_answered_by(reply), is_nonsense("too many"));
  reply.mutable_file()->set_size(UINT64_MAX);
  EXPECT_THAT(stat_answered_by(reply), is_nonsense("file size"));
}

TEST(Client, AListingStopsAtItsLimit) {
  for (const size_t count : {wire::kMaxListEntries, wire::kMaxListEntries + 1}) {
    Rig rig{std::vector(count, file())};
    rig.say(done());
    const auto entries = rig.loop.run(rig.client.list({.path = "/"}, 1));
    if (count == wire::kMaxListEntries) {
      EXPECT_EQ(must(entries).size(), count);
    } else {
      EXPECT_THAT(entries, FailsWith(Code::kTooLarge, "10000 entries"));
    }
  }
}

TEST(Client, AListingOfManyEmptyStringsIsBoundedByWhatItCostsTheHost) {
  Reply heavy = process();
  while (std::cmp_less(heavy.process().command().argv_size(), wire::kMaxArguments)) {
    heavy.mutable_process()->mutable_command()->add_argv("");
  }
  Rig rig;
  for (int i = 0; i < 140; ++i) rig.say(heavy);
  EXPECT_THAT(rig.loop.run(rig.client.list_processes()), FailsWith(Code::kTooLarge, "500000 strings"));
}

TEST(Client, AListingIsBoundedByItsBytesOnTheWireThoughParsingDropsThem) {
  // Of two paths in one file, the second wins.
  const std::string content =
      file(std::string(16'000, 'x')).file().SerializeAsString() + file().file().SerializeAsString();
  const std::string length{static_cast<char>(content.size() % 128 + 128),
                           static_cast<char>(content.size() / 128)};
  const std::string body = "\xa2\x01" + length + content;
  for (const size_t extra : {0, 1}) {
    Rig rig;
    for (size_t i = 0; i < 8 * kMiB / body.size() + extra; ++i)
      rig.say_frame(wire::Frame::Kind::kMessage, body);
    rig.say(done());
    const auto entries = rig.loop.run(rig.client.list({.path = "/"}, 1));
    if (extra == 0) {
      EXPECT_EQ(must(entries).back().path, "/a");
    } else {
      EXPECT_THAT(entries, FailsWith(Code::kTooLarge, "8 MiB"));
    }
  }
}

TEST(Client, AReplyCannotHideAnotherBeforeIt) {
  Rig rig{{attached()}};
  rig.say_frame(wire::Frame::Kind::kMessage,
                process().SerializeAsString() + output(1, 1, "x").SerializeAsString());
  ProcessStream stream = must(rig.loop.run(rig.client.attach(ById{"p"}, 0)));
  EXPECT_THAT(rig.loop.run(stream.next()), is_nonsense("malformed"));
}

TEST(Client, EachKindOfReplyHasItsOwnSizeLimit) {
  const auto too_large = is_nonsense("too large for its kind");
  EXPECT_TRUE(second_event(output(2, 3 + 64 * kKiB, std::string(64 * kKiB, 'x'))));
  EXPECT_THAT(second_event(output(2, 4, std::string(65 * kKiB, 'x'))), too_large);
  EXPECT_THAT(stat_answered_by(file(std::string(32 * kKiB, 'x'))), too_large);
  EXPECT_THAT(stat_answered_by(refusal(1, std::string(8 * kKiB, 'x'))), too_large);
  EXPECT_THAT(stat_answered_by(output(2, 4, std::string(65 * kKiB, 'x'))), is_nonsense("wrong kind"));
}

TEST(Client, AProcessMayHaveAsManyFieldsAsTheLargestCommandAndFewMore) {
  Reply reply = attached();
  wire::Command& command = *reply.mutable_attached()->mutable_process()->mutable_command();
  for (size_t i = 1; i < wire::kMaxArguments; ++i) command.add_argv("");
  for (size_t i = 0; i < wire::kMaxVariables; ++i) command.add_env();
  Rig largest{{reply}};
  EXPECT_TRUE(largest.loop.run(largest.client.attach(ById{"p"}, 0)));

  for (int i = 0; i < 64; ++i) command.add_env();
  Rig attach{{reply}};
  EXPECT_THAT(attach.loop.run(attach.client.attach(ById{"p"}, 0)), is_nonsense("too many fields"));
  Reply alone;
  *alone.mutable_process() = reply.attached().process();
  Rig get{{alone}};
  EXPECT_THAT(get.loop.run(get.client.get_process(ById{"p"})), is_nonsense("too many fields"));
}

TEST(Client, RefusesAnotherProcessOrALaterPosition) {
  Rig other{{attached(0, "q")}};
  EXPECT_THAT(other.loop.run(other.client.start({.id = "p"})), is_nonsense("another process"));
  Rig later{{attached(6)}};
  EXPECT_THAT(later.loop.run(later.client.attach(ById{"p"}, 5)), is_nonsense("position"));
  Rig far{{attached(kPositionLimit)}};
  EXPECT_THAT(far.loop.run(far.client.attach(ById{"p"}, kFromNow)), is_nonsense("position"));
}

TEST(ProcessStream, OutputMustFollowOnExactly) {
  EXPECT_EQ(std::get<Output>(must(second_event(output(2, 4, "d")))).data, "d");
  EXPECT_THAT(second_event(output(2, 3, "d")), is_nonsense("out of order"));
  EXPECT_THAT(second_event(output(2, 5, "d")), is_nonsense("out of order"));
  EXPECT_THAT(second_event(output(1, 4, "d")), is_nonsense("out of order"));
  EXPECT_THAT(second_event(output(2, 3, "")), is_nonsense("size"));
  EXPECT_THAT(second_event(output(2, 65'540, std::string(65'537, 'x'))), is_nonsense("size"));
  EXPECT_THAT(second_event(output(2, 4, "d", 9)), is_nonsense("unknown source"));
}

TEST(ProcessStream, AGapMustMoveForward) {
  EXPECT_EQ(std::get<Gap>(must(second_event(gap(4)))).position, 4);
  EXPECT_THAT(second_event(gap(3)), is_nonsense("gap"));
  EXPECT_THAT(second_event(gap(kPositionLimit)), is_nonsense("gap"));
}

TEST(ProcessStream, AnExitMustBePossible) {
  EXPECT_EQ(std::get<Exit>(must(second_event(ended(255, 0)))).code, 255);
  EXPECT_EQ(std::get<Exit>(must(second_event(ended(0, 9)))).code, 137);
  EXPECT_THAT(second_event(ended(256, 0)), is_nonsense("exit status"));
  EXPECT_THAT(second_event(ended(0, 65)), is_nonsense("exit status"));
}

TEST(ProcessStream, MayBeSilentForEverAndLosesNothingToACancelledWait) {
  std::optional<Result<ProcessEvent>> event;
  Rig rig{{attached()}};
  ProcessStream stream = must(rig.loop.run(rig.client.attach(ById{"p"}, 0)));
  std::string bytes;
  must(wire::append_frame(bytes, output(1, 3, "abc")));
  rig.script.say(bytes.substr(0, 6));
  rig.begin(event, stream.next());
  rig.advance(24h);
  EXPECT_FALSE(event);
  rig.loop.run(rig.tasks.cancel_and_join());
  rig.script.say(bytes.substr(6));
  EXPECT_EQ(std::get<Output>(must(rig.loop.run(stream.next()))).data, "abc");
}

TEST(FileReader, GivesNoMoreThanWasAskedForAndNoLessThanWasAnnounced) {
  Rig boastful{{reading(5)}};
  EXPECT_THAT(boastful.loop.run(boastful.client.read_file({.path = "/a"}, {.length = 4})),
              is_nonsense("more of a file"));

  Rig endless{{reading(std::nullopt)}};
  endless.say_data("abcd");
  endless.say_data("e");
  FileReader reader = must(endless.loop.run(endless.client.read_file({.path = "/a"}, {.length = 4})));
  EXPECT_EQ(must(endless.loop.run(reader.read())), "abcd");
  EXPECT_THAT(endless.loop.run(reader.read()), is_nonsense("more of a file"));

  Rig stingy{{reading(4), done()}};
  FileReader cut = must(stingy.loop.run(stingy.client.read_file({.path = "/a"})));
  EXPECT_THAT(stingy.loop.run(cut.read()), is_nonsense("less of a file"));
}

TEST(FileReader, IsNeverCutWhileItMovesAndTimesOutOnceItStops) {
  Rig rig{{reading(100)}};
  FileReader reader = must(rig.loop.run(rig.client.read_file({.path = "/a"})));
  std::optional<Result<std::string_view>> piece;
  for (int i = 0; i < 10; ++i) {
    rig.begin(piece, reader.read());
    rig.advance(kStepLimit - 1s);
    rig.say_data("x");
    rig.loop.settle();
    EXPECT_EQ(must(std::exchange(piece, std::nullopt).value()), "x");
  }
  rig.begin(piece, reader.read());
  rig.advance(kStepLimit);
  EXPECT_THAT(piece.value(), FailsWith(Code::kTimeout, "agent"));
}

TEST(FileWriter, TimesOutIfTheGuestStopsReadingAndThenCannotCommit) {
  Rig rig{{done()}};
  FileWriter writer = must(rig.loop.run(rig.client.write_file({.path = "/a"})));
  rig.script.listens = false;
  std::optional<Result<>> outcome;
  rig.begin(outcome, writer.write("abc"));
  rig.advance(kStepLimit);
  EXPECT_THAT(outcome.value(), FailsWith(Code::kTimeout, "agent"));
  rig.script.listens = true;
  rig.say(file());
  EXPECT_THAT(rig.loop.run(writer.commit()), is_nonsense("has ended"));
}

TEST(FileWriter, LearnsOfAFullDiskLongBeforeTheEnd) {
  Rig rig{{done()}};
  FileWriter writer = must(rig.loop.run(rig.client.write_file({.path = "/a"})));
  rig.say(refusal(wire::Refusal::NO_SPACE, "full"));
  EXPECT_THAT(rig.loop.run(writer.write(std::string(20 * kMiB, 'x'))), FailsWith(Code::kNoSpace, "full"));
  EXPECT_LT(rig.script.heard, 17 * kMiB);
}

TEST(FileWatch, RefusesAnEventOfAnUnknownKind) {
  Reply event;
  event.mutable_file_event()->set_kind(static_cast<wire::FileEvent::Kind>(6));
  Rig rig{{file(), event}};
  FileWatch watch = must(rig.loop.run(rig.client.watch({.path = "/a"}, false)));
  EXPECT_THAT(rig.loop.run(watch.next()), is_nonsense("unknown kind"));
}

}  // namespace
}  // namespace airlock::agent
