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

inline constexpr const char* kCgroupMount = "/sys/fs/cgroup";

// Where jails' cgroups go, for each controller. On v2 the three are one directory.
struct CgroupParents {
  // v2: "airlock" at the top, as no cgroup with processes of its own may hand controllers down.
  // v1: "airlock" below this process's cgroups, so that limits on the server cover its sandboxes.
  static Result<CgroupParents> find(const Path& mount = kCgroupMount, const Path& own = "/proc/self/cgroup");

  // On v1 too, "airlock" at the top, and nothing in common with this process in any hierarchy.
  static Result<CgroupParents> find_at_top(const Path& mount = kCgroupMount);

  bool unified() const { return cpu == memory; }
  std::vector<Path> limiting() const;
  std::vector<Path> distinct() const;  // Those, and `fenced`.
  void remove_if_unused() const;       // But for `fenced`, which is the watchdog's.

  Path cpu;
  Path memory;
  Path pids;
  Path fenced;  // On a cluster's node, the v2 cgroup in its Fence. On v2 that is the same directory again.
  std::vector<Path> tops;  // v1 hierarchies whose top a process joins first.
};

class Cgroup {
 public:
  Cgroup(const CgroupParents& parents, const std::string& name);
  explicit Cgroup(CgroupParents own) : own_{std::move(own)} {}  // One that exists.

  std::vector<Path> directories() const { return own_.distinct(); }
  Result<> create(const Resources& guest) const;

  // The v2 directory to give clone3, if there is one. For those of v1 the child calls join(). Either way
  // avoids the kernel's slow path for moving a process.
  Result<Fd> open_for_clone() const;
  Result<> join() const;

  bool ran_out_of_memory() const;

  // kNotFound if no member runs as `uid`.
  Result<Process> find_member(uid_t uid) const;

 private:
  CgroupParents own_;
};

std::vector<Process> members_of(const Path& directory);

// Kills what is in the cgroup, waits a bounded time for it to end, and removes the cgroup. It signals only
// processes that are members, never a pid that was merely recorded.
Result<> destroy_cgroup(const Path& directory);

}  // namespace airlock::launcher
