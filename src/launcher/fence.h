// The cgroups of a cluster's node: one above all its jails, which its watchdog freezes, and the watchdog's.
//
// They are v2's on every host. v1's freezer raises no events, and what it has frozen cannot be killed.
#pragma once

#include <string>
#include <vector>

#include "launcher/cgroup.h"

namespace airlock::launcher {

class Fence {
 public:
  // They need not exist. On a host that has not mounted v2, this process gets a mount of its own.
  static Result<Fence> of(const std::string& holder);

  const Path& home() const { return home_; }  // Has the other two, and lies at the top.
  Path jails() const;
  Path watchdog() const;

  // Where the node's jails go, and its watchdog. See Settings::uses_host_cgroups.
  Result<CgroupParents> parents(bool uses_host_cgroups) const;

  // The caller of these two holds the lock of the leases. Removing kills all that is inside.
  Result<> create() const;
  Result<> remove() const;

  Result<> freeze() const;

 private:
  explicit Fence(Path home) : home_{std::move(home)} {}

  Path home_;
};

}  // namespace airlock::launcher
