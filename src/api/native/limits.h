// The limits of the API itself. Those on a sandbox's or a command's fields are in model.
#pragma once

#include "api/limits.h"

namespace airlock::api::native {

inline constexpr size_t kMostBodyBytes = 2 * kMiB;

// Files that travel inside JSON. Each body limit leaves room for base64 and for the paths.
inline constexpr size_t kMostInlineFileBytes = 16 * kMiB;
inline constexpr size_t kMostWriteBodyBytes = 24 * kMiB;
inline constexpr size_t kMostBatchFiles = 1000;
inline constexpr size_t kMostBatchBytes = 3 * kMiB;
inline constexpr size_t kMostBatchBodyBytes = 8 * kMiB;

// JSON past kSmallJsonBytes is handled off the event loop, and such bodies share a budget.
inline constexpr size_t kSmallJsonBytes = 64 * kKiB;
inline constexpr size_t kLargeBodyBudget = 4 * kMostWriteBodyBytes;
inline constexpr size_t kLargeBodyBudgetPerSandbox = 2 * kMostWriteBodyBytes;

// SPACE's clients give a request 30 s.
inline constexpr std::chrono::seconds kDefaultOperationWait = 20s;
inline constexpr std::chrono::seconds kLongestOperationWait = 300s;

// WebSockets that have yet to show a token.
inline constexpr size_t kMostAnonymousSockets = 64;
inline constexpr size_t kMostFirstFrameBytes = kKiB;
inline constexpr Duration kFirstFrameWait = 10s;
inline constexpr Duration kTurnAwayTime = 5s;

// Once this much input waits for a process, its socket is not read.
inline constexpr size_t kMostQueuedInputBytes = 256 * kKiB;
inline constexpr size_t kMostQueuedInputFrames = 256;
inline constexpr size_t kMostFrameBytes = 512 * kKiB;

// For the process to take the input that still waits when its socket ends.
inline constexpr Duration kInputDrainTime = 30s;

}  // namespace airlock::api::native
