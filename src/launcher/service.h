// The launcher: the one process that stays root. It starts jails, and cleans up after them.
//
// It reads only the fixed-size messages of protocol.h, from the server. No byte from a client, a guest or a
// VMM reaches it.
#pragma once

#include <optional>
#include <string>

#include "base/files.h"

namespace airlock::launcher {

struct Settings {
  std::string holder;               // Tells this server's jails from those of the machine's others.
  std::optional<Path> qemu;         // As for make_qemu.
  std::optional<Path> firecracker;  // As for make_firecracker.
};

struct Connection {
  Fd socket;   // For Launcher. When it closes, the launcher kills its jails and exits.
  Fd process;  // A pidfd.
};

// Removes what an earlier launcher of the same holder left, and forks. The caller is root, with one thread.
// Besides the standard streams, the launcher inherits only `lock`, which it holds until it has cleaned up.
Result<Connection> fork_launcher(const Settings& settings, const Fd& lock);

}  // namespace airlock::launcher
