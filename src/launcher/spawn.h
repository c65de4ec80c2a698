// The steps from fork to exec that a VMM, a gateway and the watchdog have in common.
#pragma once

#include <sys/types.h>

#include <span>
#include <string>
#include <vector>

#include "launcher/cgroup.h"

namespace airlock::launcher {

inline constexpr int kConfinementFailed = 125;

// Like fork, but the child has mount, PID, IPC and UTS namespaces of its own, and the parent gets its
// `pidfd`. The launcher has one thread, so the child may allocate.
Result<pid_t> fork_into(const Cgroup& cgroup, Fd& pidfd);

// In that child: joins the cgroup, and sheds the launcher's signals, terminal and host name.
Result<> settle_into(const Cgroup& cgroup);

// Gives this process exactly these descriptors, numbered from 0.
Result<> keep_only(std::span<const int> descriptors);

Result<> set_limit(int resource, uint64_t most);

Failure execute(const std::vector<std::string>& arguments, const std::vector<std::string>& environment);

}  // namespace airlock::launcher
