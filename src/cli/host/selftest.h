// Runs tests/containment against this program, on this machine.
#pragma once

#include <string>

#include "cli/host/host_commands.h"

namespace airlock::cli {

struct SelftestOptions {
  HostOptions host;  // Only the data directory, the choice of VMM, the kernel and the mirror.
  std::string only;  // A part of the names of the cases to run.
  bool as_json = false;
};

// As root, with one thread. Gives the exit status. It works in the folder "selftest" of the data directory,
// and of the rest touches only "images" and "vmm", so a server may be running there.
Result<int> selftest(const SelftestOptions& options);

}  // namespace airlock::cli
