// A jail's process, held so that its number can never come to mean another, and what root opens of it.
//
// The VMM may be hostile by now, and may have put anything in its root or among its descriptors.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <optional>
#include <vector>

#include "base/files.h"

namespace airlock::launcher {

struct Process {
  // `pidfd` is that of `pid`. kNotFound if the process has gone.
  static Result<Process> hold(pid_t pid, Fd pidfd);

  bool has_ended() const;
  bool runs_as(uid_t uid) const;
  void kill() const;

  // Kills it and waits for it. Says how it ended, if it is this process's child.
  std::optional<siginfo_t> end() const;

  // A name in its directory of /proc.
  Result<Fd> open(const char* name, int flags) const;

  // An O_PATH descriptor of `path` in its root, which must be of `type` (S_IFREG, say). Follows no link. The
  // process may have changed its root, so only `owner` keeps root from opening a file of the host's for it.
  Result<Fd> find(const char* path, mode_t type, uid_t owner) const;

  // A new reading end of its standard output, which must still be a pipe without a name.
  Result<Fd> open_console() const;

  // In the order of Inside. `uid` is the jail's.
  Result<std::vector<Fd>> open_insides(uid_t uid) const;

  Fd pidfd;
  Fd directory;
};

// The name under which a descriptor can be opened again, or connected to.
Path path_of(const Fd& fd);

}  // namespace airlock::launcher
