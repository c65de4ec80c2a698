// The server, wired together: from root and a data directory to the end of its last sandbox.
#pragma once

#include <functional>

#include "cli/host/host.h"

namespace airlock::cli {

// Blocks until SIGINT or SIGTERM. `on_ready` is called once a create would succeed.
Result<> run_server(const ServeOptions& options, const Host::Progress& progress,
                    std::function<void()> on_ready);

}  // namespace airlock::cli
