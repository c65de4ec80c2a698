#pragma once

#include "base/files.h"

namespace airlock::cli {

// `airlock halt`: as root, with no server running, ends the data directory's VMs, gateways and watchdog.
Result<> halt(const Path& data_dir);

}  // namespace airlock::cli
