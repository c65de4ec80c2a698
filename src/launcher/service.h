// The launcher: the one process that stays root. It starts jails, and cleans up after them.
//
// It reads only the fixed-size messages of protocol.h, from the server. No byte from a client, a guest, a VMM
// or a gateway reaches it.
#pragma once

#include <string>
#include <vector>

#include "base/files.h"
#include "launcher/protocol.h"

namespace airlock::launcher {

struct Settings {
  std::string holder;          // Tells this server's jails from those of the machine's others.
  Path builds;                 // Root's own. Holds a directory for each Build.
  std::vector<Build> current;  // Those that are never removed.
  std::string_view gateway;    // The program. Not read after the fork.

  // For a node in a container that has the host's PIDs and the host's /sys/fs/cgroup: its jails and its
  // watchdog go to the top of every hierarchy, and so outlive the container. Set it before watch_over.
  bool uses_host_cgroups = false;
  bool is_watched = false;  // Set by watch_over.
};

struct Connection {
  Fd socket;   // For Launcher. When it closes, the launcher kills the jails that are not kept, and exits.
  Fd process;  // A pidfd.
};

// Removes what an earlier launcher of the same holder left, but for kept jails, and forks. The caller is
// root, with one thread. Besides the standard streams, the launcher inherits only `lock`, which it holds
// until it has cleaned up.
Result<Connection> fork_launcher(const Settings& settings, const Fd& lock);

}  // namespace airlock::launcher
