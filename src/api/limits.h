// The limits that /v1 and envd both have. Each keeps its own count.
#pragma once

#include "base/units.h"

namespace airlock::api {

// Lists of files, processes and events. The guest chooses their size, so each counts as one of the largest.
inline constexpr size_t kMostListingBytes = 16 * kMiB;
inline constexpr size_t kMostListings = 32;
inline constexpr size_t kMostListingsPerSandbox = 4;

// A request that finds no room in a budget within kShareWait is refused. One that does has kShareTime for
// each step that a peer could drag out: receiving a body, writing it to the guest, and fetching and sending a
// list.
inline constexpr Duration kShareWait = 20s;
inline constexpr Duration kShareTime = 120s;

}  // namespace airlock::api
