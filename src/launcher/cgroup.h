// A jail's limits on CPU, memory and threads, on cgroup v1 or v2.
#pragma once

#include <string>
#include <vector>

#include "base/files.h"
#include "launcher/process.h"
#include "model/resources.h"

namespace airlock::launcher {

// The most that a gateway may allocate. Its jail has this much more, so that it fails before the VMM would.
inline constexpr uint64_t kGatewayMemory = 320 * kMiB;

// Where jails' cgroups go, for each controller. On v2 the three are one directory.
struct CgroupParents {
  // v2: "airlock" at the top, as no cgroup with processes of its own may hand controllers down.
  // v1: "airlock" below this process's cgroups, so that limits on the server cover its sandboxes.
  static Result<CgroupParents> find(const Path& mount = "/sys/fs/cgroup",
                                    const Path& own = "/proc/self/cgroup");

  bool unified() const { return cpu == memory; }
  std::vector<Path> distinct() const;

  Path cpu;
  Path memory;
  Path pids;
};

class Cgroup {
 public:
  Cgroup(const CgroupParents& parents, const std::string& name);
  explicit Cgroup(CgroupParents own) : own_{std::move(own)} {}  // One that exists.

  std::vector<Path> directories() const { return own_.distinct(); }
  Result<> create(const Resources& guest) const;

  // On v2, the directory to give clone3. On v1 it is empty, and the child calls join() instead. Either way
  // avoids the kernel's slow path for moving a process.
  Result<Fd> open_for_clone() const;
  Result<> join() const;

  bool ran_out_of_memory() const;

  // kNotFound if no member runs as `uid`.
  Result<Process> find_member(uid_t uid) const;

 private:
  CgroupParents own_;
};

// Kills what is in the cgroup, waits a bounded time for it to end, and removes the cgroup. It signals only
// processes that are members, never a pid that was merely recorded.
Result<> destroy_cgroup(const Path& directory);

}  // namespace airlock::launcher
