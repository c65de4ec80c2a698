// Which uids this machine's jails hold.
//
// A lease is a file named after its uid, in a directory that all of the machine's servers share. It names its
// holder and the jail's cgroups, and is written before they exist. So no two jails share a uid, and whatever
// a killed launcher leaves behind, the next one on the same data directory finds.
#pragma once

#include <sys/types.h>

#include <string>

#include "base/files.h"
#include "launcher/cgroup.h"
#include "model/ids.h"

namespace airlock::launcher {

class Leases {
 public:
  struct Lease {
    uid_t uid;
    Cgroup cgroup;
  };

  // `holder` is one line that names this server's data directory.
  Leases(Path directory, std::string holder, CgroupParents parents)
      : directory_{std::move(directory)}, holder_{std::move(holder)}, parents_{std::move(parents)} {}

  // The lowest free uid, and a cgroup with the limits for a guest of this size.
  Result<Lease> take(SandboxId id, const Resources& guest);

  // Kills what is in the lease's cgroup, and only then frees the uid.
  Result<> release(uid_t uid);

  // Releases every lease of this holder, made by this process or an earlier one.
  Result<> release_all();

 private:
  Result<Fd> lock() const;
  Path file_of(uid_t uid) const { return directory_ / std::to_string(uid); }

  Path directory_;
  std::string holder_;
  CgroupParents parents_;
};

}  // namespace airlock::launcher
