// QEMU's command line, and the last steps of its jail.
#pragma once

#include <memory>

#include "launcher/program.h"

namespace airlock::launcher {

// `directory` holds the program as "qemu", and beside it its loader, libraries and firmware.
Result<std::unique_ptr<Program>> make_qemu(Path directory);

}  // namespace airlock::launcher
