// Which uids this machine's jails hold.
//
// A lease is a file named after its uid, in a directory that all of the machine's servers share. It is
// written before the jail's cgroups exist. So no two jails share a uid, and whatever a launcher leaves
// behind, the next one on the same data directory finds, though it be a later version. Its lines are:
//   HOLDER
//   /CGROUP                      one for each hierarchy
//   kept SANDBOX GENERATION BUILD  if the jail is to outlive its server
// It holds no pid: a jail's VMM is whichever process in its cgroup has its uid, and its gateway likewise.
#pragma once

#include <sys/types.h>

#include <string>

#include "base/files.h"
#include "launcher/cgroup.h"
#include "launcher/protocol.h"

namespace airlock::launcher {

class Leases {
 public:
  struct Lease {
    uid_t uid;
    Cgroup cgroup;
  };

  struct Occupant {
    SandboxRef life;
    Build build;
  };

  struct Kept {
    Lease lease;
    Occupant occupant;
  };

  // `holder` is one line that names this server's data directory.
  Leases(Path directory, std::string holder, CgroupParents parents)
      : directory_{std::move(directory)}, holder_{std::move(holder)}, parents_{std::move(parents)} {}

  // The lowest free uid, and a cgroup with the limits for a guest of this size.
  Result<Lease> take(SandboxId id, const Resources& guest);

  Result<> keep(uid_t uid, const Occupant& occupant);

  // Kills what is in the lease's cgroup, and only then frees the uid.
  Result<> release(uid_t uid);

  // Releases this holder's leases, whichever process made them, but gives those that are kept and still run.
  // If there is a fence, those outside it are released too.
  Result<std::vector<Kept>> release_all_but_kept();

 private:
  bool may_keep(const Kept& kept) const;
  Path file_of(uid_t uid) const { return directory_ / std::to_string(uid); }

  Path directory_;
  std::string holder_;
  CgroupParents parents_;
};

// The one that the machine's servers share.
Path leases_directory();

// Makes it if it is missing, and waits for its lock.
Result<Fd> lock_leases(const Path& directory);

// Nothing unless `record` is the whole text of a lease that is kept.
std::optional<Leases::Kept> parse_kept_lease(uid_t uid, std::string_view record);

}  // namespace airlock::launcher
