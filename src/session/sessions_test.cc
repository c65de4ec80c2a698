// Who may reach a session, for how long, and how many there may be.
#include "session/test_rig.h"

namespace airlock::session {
namespace {

using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using enum SessionKind;

TEST_F(OneSandbox, ATokenIsForOneSessionAndFiveMinutesAndIsStoredOnlyAsAHash) {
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

TEST_F(OneSandbox, AReplayGivesTheSameSessionAndOneMoreOfABoundedNumberOfTokens) {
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

TEST_F(OneSandbox, ABackgroundCommandCanBeReattachedDaysLaterWhileOthersAreSwept) {
  const Session background = command();
  follow(background);
  command();
  advance(72h);
  EXPECT_EQ(rows_in("sessions") + rows_in("attach_tokens"), 1);
  EXPECT_THAT(run(sessions->attach(background, {})), FailsWith(Code::kConflict, "expired"));
  const SessionGrant grant = must(run(sessions->renew(ours, sandbox, background.id)));
  follow(must(run(sessions->authenticate(background.id, grant.token))));
}

TEST_F(OneSandbox, RevokingEndsStreamsAndVoidsTokensForGood) {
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

TEST_F(OneSandbox, DeletingASandboxEndsItsStreamsAndItsSessions) {
  const auto read = begin(follow(command()).next());
  remove(sandbox);
  EXPECT_THAT(read->value(), FailsWith(Code::kConflict, "its state is deleting"));
  EXPECT_EQ(rows_in("sessions") + rows_in("attach_tokens"), 0);
}

TEST_F(OneSandbox, AVmsDeathIsGivenAsTheReasonThatItsStreamsEnd) {
  const Session waiting = command();
  const auto read = begin(follow(command()).next());
  node.end_vm(sandbox, {});
  settle();
  const auto failed = FailsWith(Code::kConflict, "its state is failed");
  EXPECT_THAT(read->value(), failed);
  EXPECT_THAT(try_command(), failed);
  EXPECT_THAT(run(sessions->attach(waiting, {})), failed);
}

TEST_F(OneSandbox, CallsOnASandboxThatIsCreatingWaitButNotForEver) {
  node.create_gate.shut();
  sandbox = create().sandbox;
  const auto early = begin(sessions->agents().list_processes(ours, sandbox, {}));
  advance(kReadyLimit - 1s);
  const auto late = begin(sessions->attach(command(), {}));
  EXPECT_FALSE(*early);
  advance(1s);
  EXPECT_THAT(early->value(), FailsWith(Code::kUnavailable, "its state is creating"));
  node.create_gate.open();
  settle();
  EXPECT_TRUE(late->value());
}

TEST_F(OneSandbox, AnotherTenantOrSandboxFindsNothing) {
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

TEST_F(OneSandbox, OpenStreamsAreBoundedForEachSandboxAndInAll) {
  for (int i = 0; i < 4; ++i) follow(command());
  EXPECT_THAT(run(sessions->attach(command(), {})), FailsWith(Code::kExhausted, "has 4 streams"));
  sandbox = create().sandbox;
  for (int i = 0; i < 2; ++i) follow(command());
  const Session refused = command();
  EXPECT_THAT(run(sessions->attach(refused, {})), FailsWith(Code::kExhausted, "has 6 streams"));
  readers.pop_back();
  follow(refused);
}

TEST_F(OneSandbox, PendingSessionsAreBoundedAndAbandonedOnesGiveWay) {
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

TEST_F(OneSandbox, CommandsThatFinishedUnwatchedGiveWayButNotThoseThatRunOrHaveAReader) {
  const Session running = command();
  const Session finished = command();
  const Session watched = command();
  for (const Session& session : {running, finished}) follow(session);
  readers.clear();
  follow(watched);
  for (const Session& session : {finished, watched}) guest.processes.erase(session.id.text());
  settle();
  must(database().execute(
      "WITH RECURSIVE copies(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < ?) "
      "INSERT INTO sessions (tenant, id, sandbox_id, state, created_at, updated_at, expires_at) "
      "SELECT tenant, 'proc_00000000-0000-4000-8000-' || (100000000000 + n), sandbox_id, state, "
      "created_at, "
      "updated_at + n, expires_at FROM sessions, copies WHERE id = ?",
      {control::kMostOpenSessions - 3, running.id.text()}));

  must(try_command());
  EXPECT_LT(rows_in("sessions"), control::kMostOpenSessions);
  EXPECT_THAT(run(sessions->get(ours, sandbox, finished.id)), FailsWith(Code::kNotFound, ""));
  for (const Session& session : {running, watched}) EXPECT_EQ(state_of(session), SessionState::kOpen);
}

}  // namespace
}  // namespace airlock::session
