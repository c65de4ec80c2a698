// The part of starting a jail that differs between VMMs.
#pragma once

#include <sys/types.h>

#include <vector>

#include "base/files.h"
#include "launcher/network.h"
#include "launcher/process.h"
#include "launcher/protocol.h"

namespace airlock::launcher {

// What a new jail has before its VMM starts.
struct Cell {
  StartRequest request;
  uid_t uid = 0;
  std::vector<Fd> mounts;  // Of its files, by VmFile.
  Network network;
  Fd console;
  Fd listener;  // For a VMM that can inherit the socket on which it takes control connections.
};

class Program {
 public:
  virtual ~Program() = default;

  // Runs as root in the jail's first process, which has its namespaces and its cgroup, and `scratch` to
  // build a root in. Returns only on failure.
  virtual Result<> exec(const Cell& cell, const Path& scratch) const = 0;

  // A new control connection, for the server.
  virtual Result<Fd> connect(const Process& process, uid_t uid, const Network& network) const = 0;
};

// Set only after keep_only(): until then the process has all of the launcher's descriptors.
inline constexpr uint64_t kMostOpenFiles = 1024;

// Puts the cell's files, and an empty one for the device state, in `root`/vm.
Result<> attach_vm_files(const Cell& cell, const Path& root);

}  // namespace airlock::launcher
