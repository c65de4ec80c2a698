#pragma once

#include <vector>

#include "control/fleet.h"

namespace airlock::control {

// The metrics that tell how things stand now: sandboxes, quotas and capacity. Asks no guest, and wakes none.
// Given a tenant, it does not look at the others' VMs.
Task<std::vector<Survey>> take_census(Fleet& fleet, std::optional<TenantId> only);

}  // namespace airlock::control
