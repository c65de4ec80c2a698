// The system calls that QEMU may make.
#pragma once

#include <string>

#include "base/result.h"

namespace airlock::launcher {

// A BPF program. Any call that is not on its list fails with ENOSYS; among those are socket, connect, mount,
// ptrace, bpf, io_uring and new namespaces. Once it has started, QEMU adds a filter of its own that also
// forbids fork and exec.
Result<std::string> compile_qemu_filter();

}  // namespace airlock::launcher
