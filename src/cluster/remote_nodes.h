// All the cluster's nodes as one Node, for one shard.
//
// Node promises that a call which fails has changed nothing, and a network cannot. So a call is sent again
// until it is answered or its node is lost; and each new session first puts a VM as it should be, since the
// node's server may be a new one. Above this, an outage is only a delay.
//
// A sandbox never runs in two places, because
//   - a life has a row, written under the shard's fence, before it is made, and until it is destroyed;
//   - beside a life that has a VM, another is made only on the same node;
//   - none is made while a doomed one may still run; and
//   - a node is lost only well after its watchdog has frozen its VMs, which it then never thaws.
#pragma once

#include <map>

#include "cluster/node_link.h"
#include "control/chore.h"
#include "store/shards.h"

namespace airlock::cluster {

class RemoteNodes final : public Node {
 public:
  // `patience` is how long a create waits for a node with room.
  RemoteNodes(const Executor& executor, store::Store& store, store::Tenure tenure, Roster& roster,
              const link::Trust& trust, Clock& clock, Duration patience);

  // Finds the shard's lives. From here until end_takeover(), no call waits for a node that does not answer:
  // it is taken to have what the records say, and gets the call's effect later.
  Task<Result<>> begin_takeover();
  void end_takeover() { is_taking_over_ = false; }

  // Fails every call, whatever it has done by then: so the store must take no more writes. Await join() once
  // the callers have ended.
  void close();
  Task<> join() { return tasks_.cancel_and_join(); }

  struct Evacuee {
    TenantId tenant;
    SandboxId sandbox;
  };
  std::vector<Evacuee> on_draining_nodes() const;

  // Making and unmaking lives (remote_nodes.cc).
  Task<Result<NodeInfo>> info() override { co_return roster_.info(); }
  Task<SandboxId> reserve(std::string template_digest, Resources resources) override;
  Task<Result<>> create(SandboxLaunch launch) override;
  std::optional<Isolation> isolation_of(SandboxRef sandbox) const override;
  Task<Result<>> destroy(SandboxRef sandbox) override;
  Task<Result<std::vector<Life>>> list() override;

  // The calls that are passed on (remote_nodes_calls.cc).
  Task<Result<std::unique_ptr<Stream>>> dial(SandboxRef sandbox) override;
  Task<Result<std::unique_ptr<Duplex>>> dial_port(SandboxRef sandbox, uint16_t port) override;
  Task<Error> wait_for_exit(SandboxRef sandbox) override;
  Task<Result<>> set_grant(SandboxRef sandbox, egress::Grant grant) override;
  Task<std::vector<egress::Decision>> take_decisions(SandboxRef sandbox) override;
  Task<Result<>> wait_for_decisions(SandboxRef sandbox) override;
  Task<Result<Duration>> cpu_time(SandboxRef sandbox) override;
  Task<Result<>> pause(SandboxRef sandbox) override { return set_paused(sandbox, true); }
  Task<Result<>> resume(SandboxRef sandbox) override { return set_paused(sandbox, false); }
  Task<Result<SnapshotSize>> capture(CaptureRequest request) override;
  Task<Result<>> stop(SandboxRef sandbox) override;

  // Any node will do for these (remote_nodes_bucket.cc). A bucket is never listed.
  Task<Result<>> prepare(TenantId tenant, std::string digest, Resources resources, ReleaseImage release,
                         Output output) override;
  Task<Result<std::vector<StoredSnapshot>>> list_snapshots() override;
  Task<Result<std::map<TenantId, uint64_t>>> stored_bytes() override;
  Task<Result<>> verify_snapshot(StoredSnapshot snapshot) override;
  Task<Result<>> check_room(StoredSnapshot snapshot, size_t restores) override;
  Task<Result<>> remove_snapshot(StoredSnapshot snapshot) override;

 private:
  struct Placed {
    store::LifeRow row;
    std::shared_ptr<NodeLink> link;
    Resources resources;  // Unless an earlier owner made it.
    std::optional<Isolation> isolation;
    bool has_vm = false;
    bool is_in_doubt =
        false;  // The last owner was making it. It is not listed, so that its create is repeated.
    bool is_leaving = false;     // A destroy has been tried.
    std::optional<Error> fault;  // Why the node will not destroy it.

    // How its VM should be, once that is known; and the session in which the node has been told.
    std::optional<egress::Grant> grant;
    std::optional<bool> is_paused;
    std::weak_ptr<link::Session> settled_in;
    Mutex settling;
    control::Chore granting;
  };
  using Held = std::shared_ptr<Placed>;

  std::shared_ptr<NodeLink> link_to(const std::string& node);
  Task<> follow_roster();
  Result<Held> find(SandboxRef sandbox) const;
  Held add(store::LifeRow row);
  Task<> check_lives_on(std::string node, std::vector<Held> lives);
  Task<> doom_unless_made_again(Held life);

  Task<Result<>> wait_for_the_doomed(SandboxId sandbox);
  Result<std::optional<std::string>> bound_node(const SandboxLaunch& launch) const;
  Task<bool> answers(std::string node);
  Task<Result<>> create_on(std::string node, SandboxLaunch launch);
  void doom(const Held& life);
  Task<> reap(Held life);
  Task<Result<>> erase(Held life);

  Task<Result<std::shared_ptr<link::Session>>> settled_session(Held life);
  Task<Result<link::Reply>> ask(Held life, link::Call call);
  Task<Result<link::Reply>> ask_unless_taking_over(Held life, link::Verb verb);
  Task<Result<std::unique_ptr<Duplex>>> open_stream(link::Call call);
  Task<Result<>> deliver_grant(Held life);
  Task<Result<>> set_paused(SandboxRef sandbox, bool is_paused);
  Task<Result<link::Reply>> ask_any(Wish wish, link::Call call, Output output = {});
  Wish wish_for(SnapshotId snapshot) const;

  store::Store& store_;
  store::Tenure tenure_;
  Roster& roster_;
  const link::Trust& trust_;
  Clock& clock_;
  Duration patience_;
  std::map<std::string, std::shared_ptr<NodeLink>> links_;
  std::multimap<SandboxId, Held> lives_;

  // Two hints, each of which is forgotten when it grows too large.
  std::map<SandboxId, std::string> reserved_;
  std::map<SnapshotId, std::string> snapshot_homes_;

  bool is_taking_over_ = true;
  bool is_closed_ = false;
  Notifier changed_;  // A doomed life has gone, or the roster has been read.
  TaskGroup tasks_;
};

}  // namespace airlock::cluster
