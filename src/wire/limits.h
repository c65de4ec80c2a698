// The numbers that the host and the guest must agree on. docs/guest.md lists them.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/units.h"

namespace airlock::wire {

// Rises when a call or a field is added, or the agent learns something that the host must be able to ask for.
inline constexpr uint32_t kProtocolVersion = 4;
inline constexpr uint32_t kFirstVersionWithReleases = 4;

inline constexpr size_t kMaxFrameSize = kMiB;

// How much of a file, or of a process's input, goes into one frame.
inline constexpr size_t kPieceSize = 256 * kKiB;
inline constexpr size_t kMaxOutputSize = 64 * kKiB;

inline constexpr size_t kMaxNameSize = 256;  // Tags, accounts and the like.
inline constexpr size_t kMaxIdSize = 128;
inline constexpr size_t kMaxPathSize = 4096;
inline constexpr size_t kMaxArguments = 4096;
inline constexpr size_t kMaxVariables = 1024;
inline constexpr size_t kMaxCommandSize = 768 * kKiB;  // Encoded, so that it fits into a reply too.
inline constexpr size_t kMaxRunningProcesses = 1024;
inline constexpr uint32_t kMaxSignal = 64;

inline constexpr size_t kMaxListEntries = 10'000;
inline constexpr size_t kMaxAttributes = 128;
inline constexpr size_t kMaxAttributesSize = 8 * kKiB;

}  // namespace airlock::wire
