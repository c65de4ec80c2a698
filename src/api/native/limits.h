// The limits of the API itself. Those on a sandbox's or a command's fields are in model.
#pragma once

#include "base/units.h"

namespace airlock::api::native {

inline constexpr size_t kMostBodyBytes = 2 * kMiB;

// Files that travel inside JSON. Each body limit leaves room for base64 and for the paths.
inline constexpr size_t kMostInlineFileBytes = 16 * kMiB;
inline constexpr size_t kMostWriteBodyBytes = 24 * kMiB;
inline constexpr size_t kMostBatchFiles = 1000;
inline constexpr size_t kMostBatchBytes = 3 * kMiB;
inline constexpr size_t kMostBatchBodyBytes = 8 * kMiB;

// JSON past kSmallJsonBytes is handled off the event loop. Such bodies share kLargeBodyBudget, and one that
// finds no room in kLargeBodyWait is refused.
inline constexpr size_t kSmallJsonBytes = 64 * kKiB;
inline constexpr size_t kLargeBodyBudget = 4 * kMostWriteBodyBytes;
inline constexpr Duration kLargeBodyWait = 20s;

// SPACE's clients give a request 30 s.
inline constexpr std::chrono::seconds kDefaultOperationWait = 20s;
inline constexpr std::chrono::seconds kLongestOperationWait = 300s;

// WebSockets that have yet to show a token.
inline constexpr size_t kMostAnonymousSockets = 64;
inline constexpr size_t kMostFirstFrameBytes = kKiB;
inline constexpr Duration kFirstFrameWait = 10s;

// Once this much input waits for a process, its socket is not read.
inline constexpr size_t kMostQueuedInputBytes = 256 * kKiB;
inline constexpr size_t kMostQueuedInputFrames = 256;
inline constexpr size_t kMostFrameBytes = 2 * kMiB;

}  // namespace airlock::api::native
