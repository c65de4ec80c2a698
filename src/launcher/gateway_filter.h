// The system calls that a gateway may make.
#pragma once

#include <string>

#include "base/result.h"

namespace airlock::launcher {

// A BPF program, for one thread that relays TCP and UDP. It can open no file, bind no socket, start no thread
// or process, and make no memory executable.
Result<std::string> compile_gateway_filter();

}  // namespace airlock::launcher
