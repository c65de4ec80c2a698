// What sandboxes may reach, and what they have tried to. Every call checks its input, treats another tenant's
// sandbox as a missing one, works in any state of the sandbox, and wakes nothing. A sandbox's policy is set
// through Sandboxes.
//
// A change to a policy, a ceiling or a secret is durable and in force before its call returns, and comes into
// force even if the caller is cancelled. If a sandbox would not take it, the change stands, that sandbox has
// no network meanwhile, and the call fails with the detail `reason` (not_in_force). Repeating it tries again.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/task.h"
#include "model/egress/document.h"
#include "model/egress_log.h"
#include "model/ids.h"
#include "model/page.h"
#include "model/tenant.h"

namespace airlock::control {

struct Fleet;

class Networks {
 public:
  explicit Networks(Fleet& fleet) : fleet_{fleet} {}

  // Both are kNotFound if there is none. A policy is as Network::unsealed_policy gives it.
  Task<Result<egress::Document>> get_policy(TenantId tenant, SandboxId id);
  Task<Result<egress::Document>> get_ceiling(TenantId tenant);

  // Without one, removes the ceiling if there is one.
  Task<Result<>> set_ceiling(TenantId tenant, std::optional<egress::Document> ceiling);

  // The lines after `after`, oldest first, with all that was decided before the call. `limit` is as in a
  // PageRequest. If there are more, `next_cursor` is the last one's `seq`.
  Task<Result<Page<LoggedDecision>>> read_log(TenantId tenant, SandboxId id, uint64_t after, uint64_t limit);

  // Waits, with no deadline, until there are lines after `after`, and gives a page's worth. They come about
  // twice a second at most, so a follower calls read_log only at its start. kNotFound once the sandbox is
  // gone. Cancelling it loses nothing.
  Task<Result<std::vector<LoggedDecision>>> follow_log(TenantId tenant, SandboxId id, uint64_t after);

  // What egress::suggest makes of the whole log.
  Task<Result<egress::Document>> suggest_policy(TenantId tenant, SandboxId id);

 private:
  Fleet& fleet_;
};

}  // namespace airlock::control
