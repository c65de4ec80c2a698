#include "launcher/program.h"

#include <fcntl.h>
#include <unistd.h>

#include "launcher/mounts.h"

namespace airlock::launcher {

Result<> attach_vm_files(const Cell& cell, const Path& root) {
  TRY(make_directories(root / "vm"));
  for (size_t file = 0; file < count_files(cell.request.layers); ++file) {
    TRY(attach_file(cell.mounts[file], root / "vm" / kVmFileNames[file]));
  }
  // A mount of its own, so that it stays writable in a root that is not.
  const Path state = root / "vm/state";
  TRY(const Fd file, open_file(state, O_RDWR | O_CREAT | O_EXCL));
  if (::fchown(file.get(), cell.uid, cell.uid) < 0) return errno_error("hand over the state file");
  TRY(const Fd mount, detached_mount_of(file));
  return attach_file(mount, state);
}

}  // namespace airlock::launcher
