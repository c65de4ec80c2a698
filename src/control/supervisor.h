// Takes one sandbox through its life. state_after, in model/operation.h, says which operation leads where.
//
// One task, run(), does the operations in turn, so no two calls that change the sandbox on its node overlap.
// Every operation goes the same way:
//
//   1. It is recorded in the queue, and may then be acknowledged.
//   2. Its step makes what the new state needs, a snapshot or a life. What the old one needs stays.
//   3. One transaction records the new state, and ends the operation.
//   4. The life that the new state has no use for is destroyed.
//
// So a failure in step 2 leaves the sandbox as it was. After a crash, recover() removes what step 2 or 4
// left, and an operation that is still in the queue is simply done again.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <span>

#include "control/fleet.h"
#include "control/network.h"
#include "control/timers.h"
#include "model/api_key.h"
#include "model/snapshot.h"

namespace airlock::control {

class Supervisor : public std::enable_shared_from_this<Supervisor> {
 public:
  using Hold = std::shared_ptr<void>;  // While it lasts, no idle timer acts on a running sandbox.

  // `sandbox` is as it stands in the store.
  Supervisor(Fleet& fleet, Sandbox sandbox, Environment env, HeldPolicy policy, Admission::Shares shares);

  // What clients see (supervisor_access.cc).

  const TenantId& tenant() const { return sandbox_.tenant; }
  SandboxRef ref() const { return sandbox_.ref(); }
  const Environment& env() const { return env_; }  // What commands inherit.
  const std::shared_ptr<Network>& network() const { return network_; }
  bool gone() const { return gone_; }
  bool is_idle() const { return queue_.empty() && (gone_ || sandbox_.state != SandboxState::kRunning); }

  // As it was last recorded: its state is one at rest.
  const Sandbox& record() const { return sandbox_; }

  // Where its queue leads, if all goes well: a state at rest, or kDeleting.
  SandboxState destination() const;

  // With the operation under way taken into account.
  SandboxState state() const;
  Sandbox view() const;

  // Null unless it is in the queue. It leaves the queue only after step 4.
  const Operation* find_operation(OperationId id) const;
  Task<> wait_for(OperationId id);

  // `condition` is tried again after each change to the sandbox or its queue.
  Task<> wait_until(std::function<bool()> condition);

  // It runs, and nothing in the queue will stop it.
  bool is_usable() const;

  // Rises whenever its processes are replaced: by a start, or a rollback.
  uint64_t timeline() const { return timeline_; }

  // Each fails with not_running: unless it will still have processes, awake or asleep, once the queue is
  // done; and unless it will then be running, or is one that `use` wakes.
  Result<> check_alive() const;
  Result<> check_reachable(Use use) const;

  // Wakes it if need be, and waits until it is usable, with no deadline.
  Task<Result<Hold>> use(Use use);

  // For a use that is yet to come: counts as activity and begins a wake, but does not wait.
  Task<> expect(Use use);

  // Counts as activity, and wakes nothing.
  Task<Hold> hold(Use use);

  // The keys that have been handed its tokens: see session::Access. A new one is stored in the background,
  // and past the limit takes the place of the one that asked the longest ago.
  static constexpr size_t kMostHolders = 64;
  const std::vector<KeyId>& holders() const { return holders_; }
  void add_holder(KeyId key);
  void recall_holders(std::vector<KeyId> stored) { holders_ = std::move(stored); }

  Task<Result<std::unique_ptr<Stream>>> dial() { return fleet_.node.dial(ref()); }
  Task<Result<std::unique_ptr<Duplex>>> dial_port(uint16_t port) {
    return fleet_.node.dial_port(ref(), port);
  }

  // Its work (supervisor.cc).

  // Before run(), for one that is yet to be created from a template.
  void come_from(ChosenTemplate source) { source_ = std::move(source); }

  // Before run(), for a sandbox that an earlier server left: brings the record and the node into agreement.
  Task<> recover(std::vector<Life> lives);

  // Ends once the sandbox is gone, or the fleet is exiting.
  Task<> run();

  // After run(). Fails if it leaves a VM.
  Task<Result<>> suspend_for_exit();

  // No timer acts while this lasts. For a write on its way to the store, which will move a deadline.
  Hold defer_timers();

  // The store has just recorded these; or the fleet has begun to exit.
  void notice(const Operation& operation, std::vector<Newborn> children = {});
  void notice_settings(const Sandbox& changed, bool restart_idle_clocks);
  void notice_exit() { announce(); }

 private:
  struct Job {
    Operation operation;
    std::vector<Newborn> children;  // Of a fork, until they are recorded.
    bool tried_before = false;      // Perhaps, by an earlier server.
  };

  // What a step has done.
  struct Change {
    std::optional<SandboxState> state;  // kDeleting for one that is gone.
    std::optional<SandboxFailure> failure;
    bool wakes_on_any_use = false;
    std::optional<uint64_t> generation;  // Of a new life...
    std::optional<Isolation> isolation;  // ...its level...
    std::optional<SnapshotId> origin;    // ...and where it came from.
    std::optional<Snapshot> snapshot;    // A new one.
    bool is_shelved = false;             // That snapshot takes the place of a disk with no VM.
    std::span<const Newborn> children;

    void apply_to(Sandbox& sandbox, Time now) const;
  };

  bool is_deleting() const;
  Failure refusal() const;
  Task<Result<std::optional<OperationId>>> summon(Use use);
  void announce();
  Task<> save_holder(KeyId key, std::optional<KeyId> replaced);

  Task<> mind_timers();
  Task<> rest();
  Task<> wait_for_work();
  Task<> perform_next();
  Task<bool> commit(Change change, std::optional<Operation> ended = {});
  Task<> save_activity();
  Task<> tidy();
  Task<Change> rejoin(std::optional<Life> life);

  // The steps (supervisor_steps.cc).
  Task<Result<Change>> step(Job& job);
  Task<Result<Change>> create(const Operation& operation);
  Task<Result<Change>> suspend(const Job& job);
  Task<Result<Change>> shelve(const Job& job);
  Task<Result<Change>> wake();
  Task<Result<Change>> start();
  Task<Result<Change>> fork(Job& job);
  Task<Result<Change>> destroy();
  Task<Result<>> stop();
  Task<Result<>> beget(Job& job);
  Task<Result<Snapshot>> capture(const Job& job);
  Task<Result<Change>> restore(SnapshotId id, bool disk_only, uint64_t generation);
  Task<Result<Change>> begin_life(Origin origin, uint64_t generation);
  Task<Result<>> admit_and_create(SandboxLaunch launch);
  Task<Result<Snapshot>> read_snapshot(SnapshotId id);
  Result<> check_has_disk() const;
  uint64_t next_generation() const;

  Fleet& fleet_;
  Sandbox sandbox_;
  Environment env_;
  ChosenTemplate source_;  // Until its create begins.
  std::shared_ptr<Network> network_;
  Admission::Shares shares_;
  Timers timers_;
  std::deque<Job> queue_;
  std::optional<OperationKind> decided_;  // By a timer, and on its way into the queue.
  std::set<uint64_t> lives_;              // The generations that the node holds for us.
  std::set<uint64_t> unknown_lives_;  // Those that the store knows nothing of. Only a delete touches them.
  std::vector<KeyId> holders_;
  uint64_t timeline_ = 0;
  uint64_t changes_ = 0;
  size_t deferrals_ = 0;
  bool gone_ = false;
  bool gave_up_ = false;  // A commit failed during the exit. The next server takes it for a crash.
  Notifier changed_;
};

}  // namespace airlock::control
