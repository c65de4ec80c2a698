#include "session/sessions.h"

#include <boost/asio/post.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <csignal>

#include "control/test_rig.h"
#include "session/test_agent.h"

namespace airlock::session {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::Pair;
using ::testing::SizeIs;
using enum SessionKind;
using Call = wire::Request;

struct Access : control::Rig {
  void SetUp() override {
    std::signal(SIGPIPE, SIG_IGN);
    Rig::SetUp();
    sessions.emplace(loop.executor(), *control, clock, ConnectionLimits{.per_sandbox = 4, .in_all = 6});
    sandbox = create({.env = {{"A", "sandbox"}, {"B", "sandbox"}}}).sandbox;
  }

  void TearDown() override {
    loop.run(calls.cancel_and_join());
    readers.clear();
    loop.run(sessions->shut_down());
    loop.run(guest.hang_up());
    Rig::TearDown();
  }

  Result<SessionGrant> try_command(CommandSpec spec = {}, std::optional<Idempotency> idempotency = {}) {
    if (spec.argv.empty()) spec.argv = {"true"};
    return run(sessions->create(ours, sandbox, kProcess, spec, std::move(idempotency)));
  }

  Session command(CommandSpec spec = {}) { return must(try_command(std::move(spec))).session; }

  Attachment& attach(const Session& session, AttachOptions how = {.interactive = true}) {
    return *readers.emplace_back(must(std::move(*begin(sessions->attach(session, how))).value()));
  }

  // Past its Started.
  Attachment& follow(const Session& session, AttachOptions how = {.interactive = true}) {
    Attachment& reader = attach(session, how);
    EXPECT_EQ(next<Started>(reader).pid, 42U);
    return reader;
  }

  template <typename Kind>
  Kind next(Attachment& reader) {
    return std::get<Kind>(must(begin(reader.next())->value()));
  }

  Task<> cancel_calls_after(int turns_of_the_loop) {
    while (turns_of_the_loop-- > 0) co_await boost::asio::post(loop.executor(), boost::asio::use_awaitable);
    co_await calls.cancel_and_join();
  }

  SessionState state_of(const Session& session) {
    return must(run(sessions->get(ours, session.sandbox, session.id))).state;
  }

  FakeAgent guest{loop.executor(), node};
  std::optional<Sessions> sessions;
  std::vector<std::unique_ptr<Attachment>> readers;
  SandboxId sandbox;
};

TEST_F(Access, TheFirstAttachStartsTheProcessAndItsExitEndsTheStream) {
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

TEST_F(Access, ReadersThatArriveTogetherShareOneStart) {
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

TEST_F(Access, AProcessThatTheGuestForgotIsNotStartedAgain) {
  const Session session = command();
  follow(session);
  loop.run(guest.hang_up());
  guest.processes.clear();
  EXPECT_THAT(run(sessions->attach(session, {})), FailsWith(Code::kNotFound, ""));
  EXPECT_THAT(guest.received(Call::kStart), SizeIs(1));
}

TEST_F(Access, AReaderComesBackJustAfterItsPosition) {
  const Session session = command();
  Attachment& reader = follow(session);
  guest.print(session.id.text(), "one");
  guest.print(session.id.text(), "two");
  const uint64_t position = next<agent::Output>(reader).position;
  EXPECT_EQ(next<agent::Output>(follow(session, {.resume_from = position})).data, "two");
}

TEST_F(Access, AReadThatIsCancelledAtAnyMomentLosesNothing) {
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

TEST_F(Access, AStartGoesOnWhenItsCallerLeaves) {
  const Session session = command();
  guest.start_gate.shut();
  begin(sessions->attach(session, {}));
  loop.run(calls.cancel_and_join());
  const auto second = begin(sessions->attach(session, {}));
  guest.start_gate.open();
  settle();
  EXPECT_TRUE(second->value());
}

TEST_F(Access, AnAgentThatCannotBeReachedLeavesTheCommandPending) {
  const Session session = command();
  const auto dial = std::exchange(node.on_dial, nullptr);
  EXPECT_THAT(run(sessions->attach(session, {})), FailsWith(Code::kUnavailable, "no agent"));
  node.on_dial = dial;
  follow(session);
}

TEST_F(Access, AnAttachThatTheGuestKeepsWaitingHoldsUpNoOther) {
  const Session session = command();
  follow(session);
  guest.attach_gate.shut();
  begin(sessions->attach(session, {}));
  begin(sessions->attach(session, {}));
  EXPECT_EQ(guest.attach_gate.waiting(), 2U);
}

TEST_F(Access, AStartThatGotNoAnswerIsSentAgainAsARetry) {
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

TEST_F(Access, AStartThatFindsNoRoomStaysPendingUntilTheGuestSettlesIt) {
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

TEST_F(Access, AFailedStartIsToldToEveryReaderAndNotTriedAgain) {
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

TEST_F(Access, ACommandsEnvironmentLiesOverTheSandboxsAndIsNeverReturned) {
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

TEST_F(Access, AReaderWithoutInputStartsNoTerminalAndLeavesNoInputOpen) {
  const Session with_pty = command({.pty = PtySize{}});
  EXPECT_THAT(run(sessions->attach(with_pty, {})), FailsWith(Code::kInvalid, "WebSocket"));
  EXPECT_EQ(state_of(with_pty), SessionState::kPending);
  follow(with_pty);
  follow(with_pty, {});

  const Session with_input = command({.open_stdin = true});
  follow(with_input, {});
  EXPECT_FALSE(guest.processes.at(with_input.id.text()).info.command().open_input());
}

TEST_F(Access, ATerminalHasDefaults) {
  const Session session = must(run(sessions->create(ours, sandbox, kTerminal, CommandSpec{}, {}))).session;
  EXPECT_THAT(run(sessions->attach(session, {})), FailsWith(Code::kInvalid, "WebSocket"));
  follow(session);
  const wire::Command& sent = guest.processes.at(session.id.text()).info.command();
  EXPECT_THAT(sent.argv(), ElementsAre("/bin/sh"));
  EXPECT_EQ(sent.terminal().columns(), 80U);
}

TEST_F(Access, InputThatWaitsHoldsUpOnlyItsOwnEnd) {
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

TEST_F(Access, OnlyAKillTakesTheDescendants) {
  must(run(sessions->agents().signal(ours, sandbox, "p", SIGTERM)));
  must(run(sessions->agents().kill(ours, sandbox, "p")));
  EXPECT_THAT(run(sessions->agents().signal(ours, sandbox, "p", 65)), FailsWith(Code::kInvalid, "signal"));
  const auto sent = guest.received(Call::kSignal);
  EXPECT_FALSE(sent.at(0).signal().tree());
  EXPECT_TRUE(sent.at(1).signal().tree());
}

TEST_F(Access, ProcessesAndSessionsComeInPages) {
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

TEST_F(Access, AWatchGivesWholePathsAndAdmitsWhatItMissed) {
  const Session session =
      must(run(sessions->create(ours, sandbox, kFileWatch, WatchSpec{.path = "/src"}, {}))).session;
  Attachment& reader = attach(session);
  guest.touch("a.txt");
  EXPECT_EQ(next<FileChanged>(reader).path, "/src/a.txt");
  EXPECT_THAT(run(reader.write_input("x")), FailsWith(Code::kUnsupported, "no input"));
  next<agent::Gap>(attach(session, {.resume_from = 1}));
}

TEST_F(Access, ATokenIsForOneSessionAndFiveMinutesAndIsStoredOnlyAsAHash) {
  const SessionGrant grant = must(try_command());
  const SessionId id = grant.session.id;
  EXPECT_THAT(stored_bytes(), Not(HasSubstr(grant.token.substr(4))));
  EXPECT_THAT(run(sessions->authenticate(id, "dpt_1")), FailsWith(Code::kInvalid, "64 hex"));
  EXPECT_THAT(run(sessions->authenticate(id, make_attach_token())),
              FailsWith(Code::kUnauthenticated, "unknown"));
  EXPECT_THAT(run(sessions->authenticate(command().id, grant.token)), FailsWith(Code::kForbidden, "another"));
  advance(5min - 1s);
  EXPECT_EQ(must(run(sessions->authenticate(id, grant.token))), grant.session);
  advance(1s);
  EXPECT_THAT(run(sessions->authenticate(id, grant.token)), FailsWith(Code::kUnauthenticated, "expired"));
}

TEST_F(Access, AReplayGivesTheSameSessionAndOneMoreOfABoundedNumberOfTokens) {
  const SessionGrant first = must(try_command({}, key("k")));
  EXPECT_THAT(try_command({}, key("k", "other")), FailsWith(Code::kKeyReused, "different"));
  node.end_vm(sandbox, {});
  advance(1s);
  for (int64_t tokens = 1; tokens <= control::kMostTokensPerSession; ++tokens) {
    EXPECT_TRUE(run(sessions->authenticate(first.session.id, first.token)));
    const SessionGrant again = must(try_command({}, key("k")));
    EXPECT_EQ(must(run(sessions->authenticate(first.session.id, again.token))), first.session);
  }
  EXPECT_FALSE(run(sessions->authenticate(first.session.id, first.token)));
}

TEST_F(Access, ABackgroundCommandCanBeReattachedDaysLaterWhileOthersAreSwept) {
  const Session background = command();
  follow(background);
  command();
  advance(72h);
  EXPECT_EQ(rows_in("sessions") + rows_in("attach_tokens"), 1);
  EXPECT_THAT(run(sessions->attach(background, {})), FailsWith(Code::kConflict, "expired"));
  const SessionGrant grant = must(run(sessions->renew(ours, sandbox, background.id)));
  follow(must(run(sessions->authenticate(background.id, grant.token))));
}

TEST_F(Access, RevokingEndsStreamsAndVoidsTokensForGood) {
  const SessionGrant grant = must(try_command({}, key("k")));
  const SessionId id = grant.session.id;
  Attachment& reader = follow(grant.session);
  guest.input_gate.shut();
  const auto read = begin(reader.next());
  const auto written = begin(reader.write_input("x"));
  EXPECT_EQ(must(run(sessions->revoke(ours, sandbox, id))).state, SessionState::kRevoked);
  settle();

  const auto ended = FailsWith(Code::kConflict, "revoked");
  EXPECT_THAT(read->value(), ended);
  EXPECT_THAT(written->value(), ended);
  EXPECT_THAT(run(reader.signal(SIGINT)), ended);
  EXPECT_THAT(guest.received(Call::kSignal), IsEmpty());
  readers.clear();
  EXPECT_THAT(run(sessions->attach(grant.session, {})), ended);
  EXPECT_THAT(run(sessions->renew(ours, sandbox, id)), ended);
  EXPECT_THAT(try_command({}, key("k")), ended);
  EXPECT_THAT(run(sessions->authenticate(id, grant.token)), FailsWith(Code::kUnauthenticated, ""));
}

TEST_F(Access, DeletingASandboxEndsItsStreamsAndItsSessions) {
  const auto read = begin(follow(command()).next());
  remove(sandbox);
  EXPECT_THAT(read->value(), FailsWith(Code::kConflict, "its state is deleting"));
  EXPECT_EQ(rows_in("sessions") + rows_in("attach_tokens"), 0);
}

TEST_F(Access, AVmsDeathIsGivenAsTheReasonThatItsStreamsEnd) {
  const Session waiting = command();
  const auto read = begin(follow(command()).next());
  node.end_vm(sandbox, {});
  settle();
  const auto failed = FailsWith(Code::kConflict, "its state is failed");
  EXPECT_THAT(read->value(), failed);
  EXPECT_THAT(try_command(), failed);
  EXPECT_THAT(run(sessions->attach(waiting, {})), failed);
}

TEST_F(Access, CallsOnASandboxThatIsCreatingWaitButNotForEver) {
  node.create_gate.shut();
  sandbox = create().sandbox;
  const auto early = begin(sessions->agents().list_processes(ours, sandbox, {}));
  advance(kReadyLimit - 1s);
  const auto late = begin(sessions->attach(command(), {}));
  EXPECT_FALSE(*early);
  advance(1s);
  EXPECT_THAT(early->value(), FailsWith(Code::kUnavailable, "still being created"));
  node.create_gate.open();
  settle();
  EXPECT_TRUE(late->value());
}

TEST_F(Access, AnotherTenantOrSandboxFindsNothing) {
  const SessionId id = command().id;
  const auto missing = FailsWith(Code::kNotFound, "there is no");
  EXPECT_THAT(run(sessions->create(theirs, sandbox, kTerminal, CommandSpec{}, {})), missing);
  EXPECT_THAT(run(sessions->list(theirs, sandbox, {})), missing);
  EXPECT_THAT(run(sessions->agents().connect(theirs, sandbox)), missing);
  for (const auto& [tenant, place] : {std::pair{theirs, sandbox}, std::pair{ours, create().sandbox}}) {
    EXPECT_THAT(run(sessions->get(tenant, place, id)), missing);
    EXPECT_THAT(run(sessions->renew(tenant, place, id)), missing);
    EXPECT_THAT(run(sessions->revoke(tenant, place, id)), missing);
  }
}

TEST_F(Access, OpenStreamsAreBoundedForEachSandboxAndInAll) {
  for (int i = 0; i < 4; ++i) follow(command());
  EXPECT_THAT(run(sessions->attach(command(), {})), FailsWith(Code::kExhausted, "has 4 streams"));
  sandbox = create().sandbox;
  for (int i = 0; i < 2; ++i) follow(command());
  const Session refused = command();
  EXPECT_THAT(run(sessions->attach(refused, {})), FailsWith(Code::kExhausted, "has 6 streams"));
  readers.pop_back();
  follow(refused);
}

TEST_F(Access, PendingSessionsAreBoundedAndAbandonedOnesGiveWay) {
  const Session oldest = command();
  advance(1s);
  const Session second = command();
  for (int64_t made = 2; made < control::kMostPendingSessions; ++made) command();
  const auto refused = FailsWith(Code::kExhausted, "pending sessions");
  EXPECT_THAT(try_command(), refused);
  follow(second);
  EXPECT_TRUE(try_command());
  advance(control::kTokenLifetime - 2s);
  EXPECT_THAT(try_command(), refused);
  advance(1s);
  EXPECT_TRUE(try_command());
  EXPECT_THAT(run(sessions->get(ours, sandbox, oldest.id)), FailsWith(Code::kNotFound, ""));
  EXPECT_THAT(try_command(), refused);
}

TEST_F(Access, CommandsThatFinishedUnwatchedGiveWayButNotThoseThatRunOrHaveAReader) {
  const Session running = command();
  const Session finished = command();
  const Session watched = command();
  for (const Session& session : {running, finished}) follow(session);
  readers.clear();
  follow(watched);
  for (const Session& session : {finished, watched}) guest.processes.erase(session.id.text());
  settle();
  must(
      must(store::Database::open(options.database))
          .execute("WITH RECURSIVE copies(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < ?) "
                   "INSERT INTO sessions (tenant, id, sandbox_id, state, created_at, updated_at, expires_at) "
                   "SELECT tenant, printf('proc_00000000-0000-4000-8000-%012d', n), sandbox_id, state, "
                   "created_at, "
                   "updated_at + n, expires_at FROM sessions, copies WHERE id = ?",
                   {control::kMostOpenSessions - 3, running.id.text()}));

  must(try_command());
  EXPECT_LT(rows_in("sessions"), control::kMostOpenSessions);
  EXPECT_THAT(run(sessions->get(ours, sandbox, finished.id)), FailsWith(Code::kNotFound, ""));
  for (const Session& session : {running, watched}) EXPECT_EQ(state_of(session), SessionState::kOpen);
}

struct Replaying : control::Rig {
  Task<Result<uint64_t>> write(bool succeeds) {
    co_await gate.pass();
    if (!succeeds) co_return fail(Code::kNoSpace, "full");
    co_return ++writes;
  }

  Task<Result<uint64_t>> once(std::optional<Idempotency> idempotency, bool succeeds = true) {
    return replays.once(ours, {}, std::move(idempotency), write(succeeds));
  }

  control::Gate gate;
  uint64_t writes = 0;
  TaskGroup background{loop.executor()};
  Replays replays{background, clock, 2};
};

TEST_F(Replaying, AWriteIsRememberedForAMinute) {
  EXPECT_EQ(must(run(once(key("k")))), 1U);
  advance(59s);
  EXPECT_EQ(must(run(once(key("k")))), 1U);
  EXPECT_THAT(run(once(key("k", "other"))), FailsWith(Code::kKeyReused, ""));
  EXPECT_THAT(run(replays.once(ours, SandboxId::random(), key("k"), write(true))),
              FailsWith(Code::kKeyReused, ""));
  EXPECT_EQ(must(run(replays.once(theirs, {}, key("k"), write(true)))), 2U);
  advance(1s);
  EXPECT_EQ(must(run(once(key("k")))), 3U);
}

TEST_F(Replaying, ARetryWaitsForTheWriteThatItsClientAbandoned) {
  gate.shut();
  begin(once(key("k")));
  loop.run(calls.cancel_and_join());
  EXPECT_EQ(gate.waiting(), 1U);
  const auto retry = begin(once(key("k")));
  gate.open();
  settle();
  EXPECT_EQ(must(retry->value()), 1U);
  EXPECT_EQ(writes, 1U);
}

TEST_F(Replaying, AFailureIsNotRememberedAndNothingIsForgottenEarly) {
  EXPECT_THAT(run(once(key("a"), false)), FailsWith(Code::kNoSpace, "full"));
  for (const char* name : {"a", "b"}) must(run(once(key(name))));
  EXPECT_THAT(run(once(key("c"))), FailsWith(Code::kExhausted, "too many"));
  EXPECT_EQ(must(run(once(key("a")))), 1U);
  EXPECT_EQ(must(run(once(std::nullopt))), 3U);
}

TEST_F(Replaying, EachTenantHasItsOwnRoomAndGetsItBack) {
  for (const char* name : {"a", "b"}) must(run(once(key(name))));
  EXPECT_TRUE(run(replays.once(theirs, {}, key("a"), write(true))));
  advance(Replays::kLifetime);
  EXPECT_TRUE(run(once(key("c"))));
}

}  // namespace
}  // namespace airlock::session
