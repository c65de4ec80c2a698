// The first steps of each process of a jail: the VMM's and the gateway's.
#pragma once

#include <sys/types.h>

#include "launcher/cgroup.h"

namespace airlock::launcher {

inline constexpr int kConfinementFailed = 125;

// Like fork, but the child has mount, PID, IPC and UTS namespaces of its own, and the parent gets its
// `pidfd`. The launcher has one thread, so the child may allocate.
Result<pid_t> fork_into(const Cgroup& cgroup, Fd& pidfd);

// In that child: joins the cgroup, and sheds the launcher's signals, terminal and host name.
Result<> settle_into(const Cgroup& cgroup);

}  // namespace airlock::launcher
