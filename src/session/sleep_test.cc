// Calls and streams while a sandbox sleeps, wakes and is rolled back.
#include "session/test_rig.h"

namespace airlock::session {
namespace {

using ::testing::Contains;
using ::testing::SizeIs;
using enum SessionKind;

using enum OperationKind;
using enum SandboxState;

struct Sleep : OneSandbox {
  void use_policy(IdlePolicy policy) {
    must(run(sandboxes().update(ours, sandbox, {.lifecycle = {.idle = policy}}, {})));
  }
  Task<Result<>> calling() { return sessions->agents().signal(ours, sandbox, "p", SIGHUP); }
  Result<> call() { return begin(calling())->value(); }
};

TEST_F(Sleep, ACallWakesAPausedOrSuspendedSandboxButStartsNoStoppedOne) {
  for (const OperationKind kind : {kPause, kSuspend}) {
    perform(sandbox, kind);
    must(call());
    EXPECT_EQ(get(sandbox).state, kRunning);
  }
  perform(sandbox, kStop);
  EXPECT_THAT(call().error().details,
              Contains(Error::Detail{"wake", "POST /v1/sandboxes/" + sandbox.text() + ":start"}));
  EXPECT_THAT(try_command(), FailsWith(Code::kConflict, "its state is stopped"));
}

TEST_F(Sleep, OnlyTheUsesThatThePolicyNamesWake) {
  use_policy({});
  perform(sandbox, kSuspend);
  EXPECT_THAT(try_command(), FailsWith(Code::kConflict, "its state is suspended"));
  use_policy({.wake_on_command = true});
  EXPECT_THAT(call().error().details,
              Contains(Error::Detail{"wake", "POST /v1/sandboxes/" + sandbox.text() + ":wake"}));
  node.create_gate.shut();
  command();
  EXPECT_EQ(get(sandbox).state, kRestoring);
}

TEST_F(Sleep, CallsThatArriveTogetherShareOneWake) {
  perform(sandbox, kSuspend);
  node.create_gate.shut();
  const std::array waiting{begin(calling()), begin(calling()), begin(calling())};
  node.create_gate.open();
  settle();
  for (const auto& outcome : waiting) must(outcome->value());
  EXPECT_EQ(rows_in("operations WHERE kind = 'wake_sandbox'"), 1);
}

TEST_F(Sleep, ACallWhoseWakeFailsSaysWhy) {
  perform(sandbox, kSuspend);
  node.errors["create"] = {.code = Code::kConflict, .message = "another CPU"};
  EXPECT_THAT(call(), FailsWith(Code::kConflict, "another CPU; the sandbox is still suspended"));
  node.errors["create"] = {.code = Code::kNoCapacity, .message = "no room"};
  EXPECT_THAT(call(), FailsWith(Code::kNoCapacity, "no room"));
}

TEST_F(Sleep, ACallThatMeetsATimersSuspendWaitsAndWakesItAgain) {
  node.capture_gate.shut();
  advance(6h);
  const auto waiting = begin(calling());
  EXPECT_FALSE(*waiting);
  node.capture_gate.open();
  settle();
  must(waiting->value());
  EXPECT_EQ(get(sandbox).generation, 2U);
}

TEST_F(Sleep, ADialOrAStartThatASuspendOvertakesIsMadeAgain) {
  node.dial_gate.shut();
  const auto dialling = begin(calling());
  perform(sandbox, kSuspend);
  node.dial_gate.open();
  settle();
  must(dialling->value());

  guest.start_gate.shut();
  const auto starting = begin(sessions->attach(command(), {}));
  perform(sandbox, kSuspend);
  guest.start_gate.open();
  settle();
  EXPECT_TRUE(starting->value());
  EXPECT_TRUE(guest.received(Call::kStart).at(1).start().retry());
}

TEST_F(Sleep, AnAttachedReaderKeepsASandboxAwake) {
  follow(command());
  advance(7h);
  readers.clear();
  advance(6h - 1s);
  EXPECT_EQ(get(sandbox).state, kRunning);
  advance(1s);
  EXPECT_EQ(get(sandbox).state, kSuspended);
}

TEST_F(Sleep, AStreamRidesThroughASuspendWithoutWakingItAndBesideOneThatIsNotRead) {
  const Session session = command({.open_stdin = true});
  Attachment& stalled = follow(session);
  Attachment& reader = follow(session);
  guest.print(session.id.text(), "one");
  EXPECT_EQ(next<agent::Output>(reader).data, "one");
  must(begin(reader.write_input("a"))->value());

  perform(sandbox, kSuspend);
  EXPECT_EQ(next<Reconnecting>(reader).generation, 1U);
  const auto back = begin(reader.next());
  advance(1h);
  EXPECT_EQ(get(sandbox).state, kSuspended);
  guest.print(session.id.text(), "two");
  must(begin(reader.write_input("b"))->value());  // Which does wake it.
  EXPECT_EQ(std::get<Reconnected>(must(back->value())).generation, 2U);
  EXPECT_EQ(next<agent::Output>(reader).data, "two");

  EXPECT_EQ(next<agent::Output>(stalled).data, "one");
  next<Reconnecting>(stalled);
  next<Reconnected>(stalled);
  EXPECT_EQ(next<agent::Output>(stalled).data, "two");
}

TEST_F(Sleep, AStreamDoesNotNoticeAPauseOrACheckpoint) {
  const Session session = command();
  const auto read = begin(follow(session).next());
  for (const OperationKind kind : {kPause, kResume, kCheckpoint}) perform(sandbox, kind);
  guest.print(session.id.text(), "x");
  settle();
  EXPECT_EQ(std::get<agent::Output>(must(read->value())).data, "x");
}

TEST_F(Sleep, AWatchAdmitsThatItMayHaveMissedSomething) {
  Attachment& reader =
      attach(must(run(sessions->create(ours, sandbox, kFileWatch, WatchSpec{.path = "/a"}, {}))).session);
  perform(sandbox, kSuspend);
  perform(sandbox, kWake);
  next<Reconnecting>(reader);
  next<Reconnected>(reader);
  next<agent::Gap>(reader);
  guest.touch("b");
  EXPECT_EQ(next<FileChanged>(reader).path, "/a/b");
}

TEST_F(Sleep, AStreamThatWaitsForAWakeEndsAtARevokeOrAStop) {
  const Session revoked = command();
  const std::array followers{&follow(revoked), &follow(command())};
  perform(sandbox, kSuspend);
  for (Attachment* reader : followers) next<Reconnecting>(*reader);
  const std::array reads{begin(followers[0]->next()), begin(followers[1]->next())};
  must(run(sessions->revoke(ours, sandbox, revoked.id)));
  settle();
  EXPECT_THAT(reads[0]->value(), FailsWith(Code::kConflict, "revoked"));
  perform(sandbox, kStop);
  EXPECT_THAT(reads[1]->value(), FailsWith(Code::kConflict, "its state is stop"));
}

TEST_F(Sleep, ARollbackRewindsTheProcessesThatItKeepsAndEndsTheStreamsOfTheRest) {
  const Session kept = command();
  Attachment& reader = follow(kept);
  const SnapshotId checkpoint = perform(sandbox, kCheckpoint).snapshot.value();
  const auto then = guest.processes;
  const Session later = command();
  Attachment& orphan = follow(later);
  guest.print(kept.id.text(), "undone");
  next<agent::Output>(reader);

  roll_back(sandbox, checkpoint.text());
  guest.processes = then;
  next<Reconnecting>(reader);
  next<Reconnected>(reader);
  EXPECT_EQ(next<Rewound>(reader).position, 0U);
  next<Reconnecting>(orphan);
  const auto gone = FailsWith(Code::kNotFound, "no longer exists");
  EXPECT_THAT(begin(orphan.next())->value(), gone);
  EXPECT_THAT(run(sessions->attach(later, {})), gone);
  EXPECT_THAT(guest.received(Call::kStart), SizeIs(2));
}

TEST_F(Sleep, ASessionOutlastsALongSleepAndARestartButBelongsToNoChild) {
  const Session session = command();
  follow(session);
  readers.clear();
  const SandboxId child = fork(sandbox).children.at(0).sandbox;
  EXPECT_THAT(run(sessions->renew(ours, child, session.id)), FailsWith(Code::kNotFound, "no session"));
  advance(72h);
  advance(1min);
  EXPECT_EQ(get(sandbox).state, kSuspended);

  loop.run(sessions->shut_down());
  sessions.reset();
  crash_and_start();
  sessions.emplace(loop.executor(), *control, clock);
  const SessionGrant grant = must(run(sessions->renew(ours, sandbox, session.id)));
  follow(must(run(sessions->authenticate(session.id, grant.token))));
  EXPECT_EQ(get(child).state, kSuspended);
}

}  // namespace
}  // namespace airlock::session
