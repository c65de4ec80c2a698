// Starting a process, and following it.
#include "session/test_rig.h"

namespace airlock::session {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Pair;
using ::testing::SizeIs;
using enum SessionKind;

TEST_F(OneSandbox, TheFirstAttachStartsTheProcessAndItsExitEndsTheStream) {
  const Session session = command();
  EXPECT_EQ(state_of(session), SessionState::kPending);
  EXPECT_THAT(guest.processes, IsEmpty());

  Attachment& reader = follow(session);
  EXPECT_EQ(state_of(session), SessionState::kOpen);
  guest.print(session.id.text(), "hi");
  guest.exit(session.id.text(), 3);
  EXPECT_EQ(next<agent::Output>(reader).data, "hi");
  EXPECT_EQ(next<agent::Exit>(reader).code, 3);
  EXPECT_THAT(begin(reader.next())->value(), FailsWith(Code::kConflict, "has ended"));
  EXPECT_EQ(state_of(session), SessionState::kClosed);
}

TEST_F(OneSandbox, ReadersThatArriveTogetherShareOneStart) {
  const Session session = command();
  guest.start_gate.shut();
  const auto first = begin(sessions->attach(session, {}));
  const auto second = begin(sessions->attach(session, {}));
  guest.start_gate.open();
  settle();
  EXPECT_THAT(guest.received(Call::kStart), SizeIs(1));
  guest.print(session.id.text(), "hi");
  for (const auto& attached : {first, second}) {
    const auto reader = must(std::move(attached->value()));
    next<Started>(*reader);
    EXPECT_EQ(next<agent::Output>(*reader).data, "hi");
  }
}

TEST_F(OneSandbox, AProcessThatTheGuestForgotIsNotStartedAgain) {
  const Session session = command();
  follow(session);
  loop.run(guest.hang_up());
  guest.processes.clear();
  EXPECT_THAT(run(sessions->attach(session, {})), FailsWith(Code::kNotFound, ""));
  EXPECT_THAT(guest.received(Call::kStart), SizeIs(1));
}

TEST_F(OneSandbox, AReaderComesBackJustAfterItsPosition) {
  const Session session = command();
  Attachment& reader = follow(session);
  guest.print(session.id.text(), "one");
  guest.print(session.id.text(), "two");
  const uint64_t position = next<agent::Output>(reader).position;
  EXPECT_EQ(next<agent::Output>(follow(session, {.resume_from = position})).data, "two");
}

TEST_F(OneSandbox, AReadThatIsCancelledAtAnyMomentLosesNothing) {
  const Session session = command();
  Attachment& reader = follow(session);
  for (int steps = 0; steps < 16; ++steps) {
    const auto read = begin(reader.next());
    guest.print(session.id.text(), "x");
    loop.run(cancel_calls_after(steps));
    const auto output = *read ? std::get<agent::Output>(must(read->value())) : next<agent::Output>(reader);
    EXPECT_EQ(output.position, steps + 1U);
  }
}

TEST_F(OneSandbox, AStartGoesOnWhenItsCallerLeaves) {
  const Session session = command();
  guest.start_gate.shut();
  begin(sessions->attach(session, {}));
  loop.run(calls.cancel_and_join());
  const auto second = begin(sessions->attach(session, {}));
  guest.start_gate.open();
  settle();
  EXPECT_TRUE(second->value());
}

TEST_F(OneSandbox, AnAgentThatCannotBeReachedLeavesTheCommandPending) {
  const Session session = command();
  const auto dial = std::exchange(node.on_dial, nullptr);
  EXPECT_THAT(run(sessions->attach(session, {})), FailsWith(Code::kUnavailable, "no agent"));
  node.on_dial = dial;
  follow(session);
}

TEST_F(OneSandbox, AnAttachThatTheGuestKeepsWaitingHoldsUpNoOther) {
  const Session session = command();
  follow(session);
  guest.attach_gate.shut();
  begin(sessions->attach(session, {}));
  begin(sessions->attach(session, {}));
  EXPECT_EQ(guest.attach_gate.waiting(), 2U);
}

TEST_F(OneSandbox, AStartThatGotNoAnswerIsSentAgainAsARetry) {
  const Session session = command();
  guest.start_gate.shut();
  const auto first = begin(sessions->attach(session, {}));
  loop.run(guest.hang_up());
  settle();
  EXPECT_THAT(first->value(), FailsWith(Code::kUnavailable, ""));
  guest.start_gate.open();
  follow(session);
  follow(session);
  const auto starts = guest.received(Call::kStart);
  ASSERT_THAT(starts, SizeIs(2));
  EXPECT_FALSE(starts[0].start().retry());
  EXPECT_TRUE(starts[1].start().retry());
  EXPECT_THAT(starts[1].start().command().argv(), ElementsAre("true"));
}

TEST_F(OneSandbox, AStartThatFindsNoRoomStaysPendingUntilTheGuestSettlesIt) {
  const Session patient = command();
  const Session forgotten = command();
  guest.start_refusal.emplace().set_reason(wire::Refusal::EXHAUSTED);
  for (const Session& session : {patient, forgotten}) {
    EXPECT_THAT(run(sessions->attach(session, {})), FailsWith(Code::kExhausted, ""));
    EXPECT_EQ(state_of(session), SessionState::kPending);
  }
  guest.start_refusal->set_reason(wire::Refusal::NOT_FOUND);
  EXPECT_THAT(run(sessions->attach(forgotten, {})), FailsWith(Code::kNotFound, ""));
  guest.start_refusal.reset();
  EXPECT_THAT(run(sessions->attach(forgotten, {})), FailsWith(Code::kNotFound, ""));
  follow(patient);
}

TEST_F(OneSandbox, AFailedStartIsToldToEveryReaderAndNotTriedAgain) {
  guest.start_refusal.emplace();
  guest.start_refusal->set_reason(wire::Refusal::INVALID);
  guest.start_refusal->set_cause(wire::Refusal::PROGRAM_NOT_FOUND);
  guest.start_refusal->set_message("no such program");
  const Session session = command();
  const Error first = next<NotStarted>(attach(session)).why;
  const Error second = next<NotStarted>(attach(session)).why;
  EXPECT_THAT(first.message, HasSubstr("no such program"));
  EXPECT_THAT(first.details, Contains(Error::Detail{"field", "command"}));
  EXPECT_EQ(std::tie(second.message, second.details), std::tie(first.message, first.details));
  EXPECT_EQ(state_of(session), SessionState::kFailed);
  EXPECT_THAT(guest.received(Call::kStart), SizeIs(1));
}

TEST_F(OneSandbox, ACommandsEnvironmentLiesOverTheSandboxsAndIsNeverReturned) {
  const Session session = command({.env = {{"B", "command"}}});
  follow(session);
  Environment sent;
  for (const auto& pair : guest.processes.at(session.id.text()).info.command().env())
    sent[pair.name()] = pair.value();
  EXPECT_THAT(sent, ElementsAre(Pair("A", "sandbox"), Pair("B", "command")));
  EXPECT_THAT(must(run(sessions->agents().get_process(ours, sandbox, session.id.text()))).spec.env,
              IsEmpty());
  EXPECT_THAT(must(run(sessions->agents().list_processes(ours, sandbox, {}))).items.at(0).spec.env,
              IsEmpty());
}

TEST_F(OneSandbox, AReaderWithoutInputStartsNoTerminalAndLeavesNoInputOpen) {
  const Session with_pty = command({.pty = PtySize{}});
  EXPECT_THAT(run(sessions->attach(with_pty, {})), FailsWith(Code::kInvalid, "WebSocket"));
  EXPECT_EQ(state_of(with_pty), SessionState::kPending);
  follow(with_pty);
  follow(with_pty, {});

  const Session with_input = command({.open_stdin = true});
  follow(with_input, {});
  EXPECT_FALSE(guest.processes.at(with_input.id.text()).info.command().open_input());
}

TEST_F(OneSandbox, ATerminalHasDefaults) {
  const Session session = must(run(sessions->create(ours, sandbox, kTerminal, CommandSpec{}, {}))).session;
  EXPECT_THAT(run(sessions->attach(session, {})), FailsWith(Code::kInvalid, "WebSocket"));
  follow(session);
  const wire::Command& sent = guest.processes.at(session.id.text()).info.command();
  EXPECT_THAT(sent.argv(), ElementsAre("/bin/sh"));
  EXPECT_EQ(sent.terminal().columns(), 80U);
}

TEST_F(OneSandbox, InputThatWaitsHoldsUpOnlyItsOwnEnd) {
  Attachment& reader = follow(command({.open_stdin = true}));
  guest.input_gate.shut();
  const auto written = begin(reader.write_input("data"));
  const auto closed = begin(reader.close_input());
  must(begin(reader.signal(SIGINT))->value());
  must(begin(reader.resize({100, 40}))->value());
  EXPECT_THAT(run(reader.resize({0, 40})), FailsWith(Code::kInvalid, "size"));
  EXPECT_THAT(guest.received(Call::kCloseInput), IsEmpty());
  guest.input_gate.open();
  settle();
  EXPECT_TRUE(written->value() && closed->value());
}

TEST_F(OneSandbox, OnlyAKillTakesTheDescendants) {
  must(run(sessions->agents().signal(ours, sandbox, "p", SIGTERM)));
  must(run(sessions->agents().kill(ours, sandbox, "p")));
  EXPECT_THAT(run(sessions->agents().signal(ours, sandbox, "p", 65)), FailsWith(Code::kInvalid, "signal"));
  const auto sent = guest.received(Call::kSignal);
  EXPECT_FALSE(sent.at(0).signal().tree());
  EXPECT_TRUE(sent.at(1).signal().tree());
}

TEST_F(OneSandbox, ProcessesAndSessionsComeInPages) {
  std::vector<Session> made;
  for (int i = 0; i < 3; ++i) {
    advance(1s);
    follow(made.emplace_back(command()));
  }
  const auto newest = must(run(sessions->list(ours, sandbox, {.limit = 2})));
  const auto oldest = must(run(sessions->list(ours, sandbox, {.cursor = newest.next_cursor})));
  EXPECT_EQ(newest.items.at(0).id, made[2].id);
  EXPECT_EQ(oldest.items.at(0).id, made[0].id);
  EXPECT_FALSE(oldest.next_cursor);

  std::ranges::sort(made, {}, [](const Session& session) { return session.id.text(); });
  const auto first = must(run(sessions->agents().list_processes(ours, sandbox, {.limit = 2})));
  const auto last =
      must(run(sessions->agents().list_processes(ours, sandbox, {.cursor = first.next_cursor})));
  EXPECT_EQ(first.items.at(0).spec.id, made[0].id.text());
  EXPECT_EQ(last.items.at(0).spec.id, made[2].id.text());
  EXPECT_FALSE(last.next_cursor);
}

TEST_F(OneSandbox, AWatchGivesWholePathsAndAdmitsWhatItMissed) {
  const Session session =
      must(run(sessions->create(ours, sandbox, kFileWatch, WatchSpec{.path = "/src"}, {}))).session;
  Attachment& reader = attach(session);
  guest.touch("a.txt");
  EXPECT_EQ(next<FileChanged>(reader).path, "/src/a.txt");
  EXPECT_THAT(run(reader.write_input("x")), FailsWith(Code::kUnsupported, "no input"));
  next<agent::Gap>(attach(session, {.resume_from = 1}));
}

}  // namespace
}  // namespace airlock::session
