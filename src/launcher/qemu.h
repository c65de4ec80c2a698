// QEMU's command line, and the last steps of its jail.
#pragma once

#include <memory>

#include "launcher/program.h"

namespace airlock::launcher {

// Each of QEMU's directories in `builds` holds the program as "qemu", and its loader, libraries and firmware.
Result<std::unique_ptr<Program>> make_qemu(Path builds);

}  // namespace airlock::launcher
