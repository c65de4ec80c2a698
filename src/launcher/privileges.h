// Airlock's uids, and how a process stops being root.
#pragma once

#include <sys/types.h>

#include "base/result.h"

namespace airlock::launcher {

// No account has these: they lie above the ranges that systemd and /etc/subuid give to containers. The
// group of each is its own number.
inline constexpr uid_t kServerUid = 1'900'000'000;
inline constexpr uid_t kFirstJailUid = kServerUid + 1;
inline constexpr uid_t kLastJailUid = kServerUid + 65'535;

constexpr uid_t gateway_uid(uid_t jail_uid) { return jail_uid + 65'536; }

// Leaves this process root for now, but with no supplementary group, and no way for it or a child to gain
// a capability that is not in `keep` (a mask) by running a program.
Result<> limit_privileges(uint64_t keep = 0);

// Becomes `uid` for good, with no capabilities. The process must have one thread.
Result<> drop_privileges(uid_t uid);

// Keeps this process from typing into the terminal that started it, where a root shell may be reading.
Result<> forbid_typing();

}  // namespace airlock::launcher
