// Starting and ending the watchdog, which keeps a sandbox from running in two places.
//
// The watchdog is a root process that freezes all the jails of a data directory, and any made later, whenever
// the node's lease does not hold. It outlives the server, the launcher and their container. It ends once the
// lease has lapsed and neither a jail nor the server is left. The lease is a timer in that process, and is
// stored nowhere: none survives a reboot.
#pragma once

#include <memory>

#include "launcher/node_lease.h"
#include "launcher/service.h"

namespace airlock::launcher {

// The caller of each of these is root, has one thread and holds the data directory's lock.

// Starts a watchdog, which takes over the lease of the last one with no gap. Marks `settings`, so that the
// launcher that is then forked with them puts its jails under the watchdog, and kills any that are not.
Result<std::shared_ptr<Lease>> watch_over(Settings& settings);

// Kills all the holder's jails and its watchdog. Gives the number of jails.
Result<size_t> halt(const std::string& holder);

// For a single machine's server: halts a node that ran here, whose sandboxes may be elsewhere by now.
Result<> stop_watching(const std::string& holder);

}  // namespace airlock::launcher
