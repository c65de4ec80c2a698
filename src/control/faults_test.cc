// Every operation, with a fault at each of its steps; and operations that race.
#include <rapidcheck.h>

#include "control/supervisor.h"
#include "control/test_rig.h"

namespace airlock::control {
namespace {

using ::testing::Pair;
using enum OperationKind;
using enum SandboxState;

struct Case {
  SandboxState from;
  OperationKind kind;
  std::optional<SandboxState> to;
  bool keeps_memory = true;
};

struct Faults : Rig, ::testing::WithParamInterface<Case> {
  // Arms `fault` only once the sandbox is in the state that the case begins with.
  Operation attempt(int& fault, int countdown) {
    const auto [from, kind, to, keeps_memory] = GetParam();
    const SandboxId id = kind == kCreate ? SandboxId{} : create_in(from);
    if (kind == kRollback) submit(id, {.kind = kCheckpoint, .label = "good"});
    fault = countdown;
    if (kind == kCreate) return create();
    if (kind == kFork) return fork(id, {.count = 2});
    return kind == kRollback ? roll_back(id, "good") : submit(id, kind);
  }

  void expect_usable(SandboxId id, bool with_memory) {
    perform(id, is_asleep(get(id).state) ? kWake : kStart);
    if (GetParam().kind != kCreate) EXPECT_THAT(content_of(id), Pair(1, with_memory ? 2 : 0));
  }
};

TEST_P(Faults, ACallThatFailsLeavesTheSandboxAsItWasOrAsItShouldBe) {
  const auto [from, kind, to, keeps_memory] = GetParam();
  for (int call = 0;; ++call) {
    SCOPED_TRACE(call);
    const Operation operation = attempt(node.calls_until_failure, call);
    if (std::exchange(node.calls_until_failure, -1) >= 0) {
      EXPECT_GT(call, 0);
      break;
    }
    const bool succeeded = operation.state == OperationState::kSucceeded;
    if (kind == kCreate || kind == kDelete) {
      if (!succeeded) EXPECT_EQ(get(operation.sandbox).state, kFailed);
    } else {
      EXPECT_EQ(get(operation.sandbox).state, succeeded ? to : from);
      expect_usable(operation.sandbox, succeeded ? keeps_memory : from != kStopped);
      advance(1min);
      expect_agreement();
    }
    advance(1min);
    remove_all();
  }
}

TEST_P(Faults, AfterACrashTheOperationEndsAndNothingIsLeftOver) {
  const auto [from, kind, to, keeps_memory] = GetParam();
  for (int moment = 0;; ++moment) {
    SCOPED_TRACE(moment);
    const Operation operation = attempt(node.moments_until_stall, moment);
    if (std::exchange(node.moments_until_stall, -1) >= 0) {
      EXPECT_GT(moment, 1);
      break;
    }
    crash_and_start();
    const Operation ended = settled(operation);
    const bool lost_its_children = kind == kFork && ended.children.empty();
    EXPECT_EQ(ended.state, lost_its_children ? OperationState::kFailed : OperationState::kSucceeded)
        << ended.error;
    expect_agreement();
    EXPECT_EQ(all().size(), (to ? 1 : 0) + ended.children.size());
    if (to) EXPECT_EQ(get(operation.sandbox).state, to);
    for (const Sandbox& sandbox : all()) expect_usable(sandbox.id, keeps_memory);
    remove_all();
  }
}

INSTANTIATE_TEST_SUITE_P(
    Each, Faults,
    ::testing::Values(Case{kCreating, kCreate, kRunning}, Case{kRunning, kPause, kPaused},
                      Case{kPaused, kWake, kRunning}, Case{kRunning, kSuspend, kSuspended},
                      Case{kPaused, kSuspend, kSuspended}, Case{kSuspended, kWake, kRunning},
                      Case{kRunning, kStop, kStopped, false}, Case{kStopped, kStart, kRunning, false},
                      Case{kSuspended, kStart, kRunning, false}, Case{kRunning, kCheckpoint, kRunning},
                      Case{kRunning, kRollback, kRunning}, Case{kSuspended, kRollback, kRunning},
                      Case{kRunning, kFork, kRunning}, Case{kSuspended, kFork, kSuspended},
                      Case{kRunning, kDelete, {}}, Case{kSuspended, kDelete, {}}),
    [](const auto& each) {
      return fmt::format("{}_when_{}", verb_of(each.param.kind), name_of(each.param.from));
    });

struct Races : Rig {
  template <typename T>
  void launch(Task<T> task) {
    calls.spawn(keep(std::make_shared<std::optional<T>>(), std::move(task)));
  }

  static int pick(size_t count) {
    return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(0, static_cast<int>(count)));
  }

  void act_on(SandboxId id) {
    constexpr std::array kKinds{kPause, kResume, kSuspend,    kSuspend,  kWake,  kWake,
                                kStop,  kStart,  kCheckpoint, kRollback, kDelete};
    const auto stored = snapshots();
    const SnapshotId snapshot = stored.empty() ? SnapshotId{} : stored.at(pick(stored.size())).id;
    switch (pick(16)) {
      case 0:
        return launch(sandboxes().fork(ours, id, {}, {}));
      case 1:
        return launch(creating({.snapshot = snapshot}));
      case 2:
        return launch(control->snapshots().remove(ours, snapshot));
      case 3:
        return node.end_vm(id, {});
      case 4:
        return clock.advance(1min);
      case 5:
        if (const auto supervisor = sandboxes().find(ours, id)) calls.spawn(use(*supervisor));
        return;
      case 6:
        return node.stall.waiting() > 0 ? node.stall.open() : node.stall.shut();
      case 7:
        return pick(4) == 0 ? crash_and_start() : settle();
      default:
        launch(sandboxes().submit(
            ours, id, {.kind = kKinds.at(pick(kKinds.size())), .snapshot_name = snapshot.text()}, {}));
    }
  }

  static Task<> use(std::shared_ptr<Supervisor> supervisor) {
    std::ignore = co_await supervisor->use(Use::kAccess);
  }
};

TEST_F(Races, AnyMixEndsInDocumentedStatesWithNoOrphanLifeOrSnapshot) {
  EXPECT_TRUE(rc::check([&] {
    create({.lifecycle = {.idle = IdlePolicy::simple(2min, IdleAction::kSuspend),
                          .checkpoints = CheckpointPolicy{1min, 1}}});
    for (int step = 0; step < 12; ++step) {
      const auto listed = all();
      if (!listed.empty()) act_on(listed.at(pick(listed.size())).id);
    }
    node.stall.open();
    loop.run(calls.join());
    do {
      settle();
    } while (rows_in("operations WHERE completed_at IS NULL") > 0);
    settle();
    expect_agreement();
    EXPECT_EQ(rows_in("operations WHERE error LIKE '%is missing%'"), 0);
    remove_all();
    RC_ASSERT(!HasFailure());
  }));
}

}  // namespace
}  // namespace airlock::control
