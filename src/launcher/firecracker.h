// Firecracker, started by its own jailer.
#pragma once

#include <memory>

#include "launcher/program.h"

namespace airlock::launcher {

// Each of Firecracker's directories in `builds` holds "firecracker" and "jailer".
std::unique_ptr<Program> make_firecracker(Path builds);

}  // namespace airlock::launcher
