// The tenants' lifecycle events.
#pragma once

#include <vector>

#include "model/event.h"
#include "store/database.h"

namespace airlock::store {

// Of one tenant. Each one more pushes out the oldest.
inline constexpr int64_t kMostEvents = 1'000'000;

// That it was queued, or how it ended. The queries in operations.h do this.
Result<> append_event(Database& db, EventType type, const Operation& operation);

// That the sandbox has come to its state with no operation.
Result<> append_change(Database& db, const Sandbox& sandbox);

// Oldest first.
Result<std::vector<LifecycleEvent>> read_events(Database& db, const TenantId& tenant,
                                                const EventFilter& filter, size_t most);
Result<uint64_t> last_event_seq(Database& db, const TenantId& tenant);

}  // namespace airlock::store
