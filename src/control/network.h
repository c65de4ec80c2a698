// One sandbox's side of egress control: keeps each of its VMs under the current grant, and moves their
// decisions into its log. It works beside the sandbox's queue, so a change of policy never waits for a
// capture.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "control/chore.h"
#include "control/grants.h"
#include "model/node.h"

namespace airlock::control {

struct Fleet;

// Between two writes that a guest can cause.
inline constexpr Duration kLogInterval = 500ms;

// How long anything waits for a sandbox's log to catch up.
inline constexpr Duration kLongestCatchUp = 5s;

class Network : public std::enable_shared_from_this<Network> {
 public:
  // Takes the place of the log, for a VM that is no sandbox's.
  using Listener = std::function<void(std::span<const egress::Decision>)>;

  Network(Fleet& fleet, TenantId tenant, SandboxId id, HeldPolicy policy, Listener listener = {});

  const TenantId& tenant() const { return tenant_; }

  const HeldPolicy& policy() const { return policy_; }

  // As its author wrote it, unless the master key is wrong. So it has the proxy's password, which no reply
  // may.
  std::optional<egress::Document> unsealed_policy() const;

  // The store has just recorded this policy; or a ceiling or a secret that bears on it. Both begin to bring
  // that into force.
  void notice(HeldPolicy policy, std::vector<egress::Credential> more_credentials = {});
  void refresh();
  bool is_changing() const { return enforcing_.is_under_way() || launch_is_stale_; }

  // For all that has been noticed. Fails with the detail `reason` (not_in_force).
  Task<Result<>> wait_until_in_force();

  // Node::create, with the grant as it is by then. Fails if there can be none. One at a time. A change that
  // comes meanwhile reaches the other VMs at once, and this one when it has been made.
  Task<Result<>> create(SandboxLaunch launch);

  // For what an earlier server left.
  Task<> adopt(std::span<const Life> lives);

  // That life has no VM any more; and the sandbox is gone.
  void forget(uint64_t generation) { vms_.erase(generation); }
  void close();

  // Ends once the log has all that was decided before the call, or after kLongestCatchUp.
  Task<> catch_up();

  // Says in the log that a VM has ended while no server ran.
  Task<> note_lost_vm();

  // Rises with each write to the log, and when the sandbox goes.
  uint64_t log_changes() const { return log_changes_; }
  Task<> wait_for_log(uint64_t seen);

 private:
  Task<Result<>> enforce();
  void watch(uint64_t generation);
  static Task<> pump(std::shared_ptr<Network> self, uint64_t generation);
  Task<Result<>> collect_soon();
  Task<Result<>> collect();
  Task<std::vector<egress::Decision>> take_decisions();

  Fleet& fleet_;
  TenantId tenant_;
  SandboxId id_;
  HeldPolicy policy_;
  std::vector<egress::Credential> more_credentials_;  // Those of no secret, such as a registry's login.
  Listener listener_;
  std::set<uint64_t> vms_;  // The generations that may have one.

  // Held from building a grant until `vms_` have it, so that none can overtake a newer one.
  Mutex granting_;
  Chore enforcing_;
  std::optional<std::string> fault_;  // Why the VMs were given no network in place of the policy.

  bool is_launching_ = false;
  bool launch_is_stale_ = false;  // There has been a change since its grant was built.
  Notifier launch_ended_;

  Chore collecting_;
  std::vector<egress::Decision> notes_;  // Lines that come from no gateway.
  uint64_t unwritten_ = 0;               // Decisions that the store would not take.
  uint64_t log_changes_ = 0;
  Notifier log_changed_;
};

// For a change that bears on several. An error is that of the first which failed.
Task<Result<>> wait_until_in_force(std::vector<std::shared_ptr<Network>> networks);

}  // namespace airlock::control
