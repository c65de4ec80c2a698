// Firecracker, started by its own jailer.
#pragma once

#include <memory>

#include "launcher/program.h"

namespace airlock::launcher {

// `directory` holds "firecracker" and "jailer".
std::unique_ptr<Program> make_firecracker(Path directory);

}  // namespace airlock::launcher
