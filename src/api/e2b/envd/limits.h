// The limits of envd's routes. Those on commands, paths and listings are the guest's.
#pragma once

#include "api/limits.h"

namespace airlock::api::e2b::envd {

// Room for 16 MiB of input in base64. A message past kSmallMessageBytes is parsed off the event loop, and
// such messages share a budget.
inline constexpr size_t kMostMessageBytes = 24 * kMiB;
inline constexpr size_t kSmallMessageBytes = 64 * kKiB;
inline constexpr size_t kLargeMessageBudget = 4 * kMostMessageBytes;
inline constexpr size_t kLargeMessageBudgetPerSandbox = 2 * kMostMessageBytes;

// For the one message of a call to arrive, however slowly it drips.
inline constexpr Duration kMessageTime = kShareWait + kShareTime;

// See SearchBudget.
inline constexpr Duration kTryCost = 100us;
inline constexpr Duration kMostSearchDebt = 2s;

// Of one upload: the headers of a part, the metadata, and the names of its files with the reply about them.
inline constexpr size_t kMostPartHeadBytes = 32 * kKiB;
inline constexpr size_t kMostMetadataBytes = 4 * kKiB;
inline constexpr size_t kMostUploadRecordBytes = 8 * kMiB;

// Watchers that are polled. Once a watcher's queue is full, further events wait in the guest.
inline constexpr size_t kMostWatchers = 1024;
inline constexpr size_t kMostWatchersPerSandbox = 64;
inline constexpr size_t kWatcherQueueBytes = 256 * kKiB;
inline constexpr Duration kWatcherPatience = 1h;  // Without a poll.

// Twice the commands that a guest runs at once, since it remembers as many finished ones.
inline constexpr size_t kMostBookmarksPerSandbox = 2048;

}  // namespace airlock::api::e2b::envd
