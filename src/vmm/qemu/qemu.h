// QEMU's microvm machine, on KVM or emulated. Its command line is the launcher's.
#pragma once

#include "vmm/driver.h"
#include "vmm/installation.h"

namespace airlock::vmm {

inline constexpr std::string_view kQemuProgram = "qemu-system-x86_64";

extern const Dialect kQemuDialect;

// The QEMU on PATH, with its libraries and firmware. kNotFound if there is none. Needs root.
Result<Installation> install_qemu(const Path& parent);

// Blocks for a moment, to measure the clock rate that an emulated guest will see.
Result<Driver> qemu_driver(const Installation& qemu, Isolation level, RateLimits rates);

}  // namespace airlock::vmm
