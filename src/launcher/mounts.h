// The steps that build a jail's root.
#pragma once

#include "base/files.h"

namespace airlock::launcher {

// Root's, and gone at a reboot, like the jails.
inline constexpr const char* kRuntimeDirectory = "/run/airlock";

// Moves this process to a mount namespace of its own, which still sees what the host mounts later.
Result<> keep_mounts_private();

// Shows `directory` at the returned path, in this namespace. The server can then reach it even if it lies
// below a home that only its owner may enter.
Result<Path> mount_within_reach(const Path& directory);

// A mount of one regular file, not yet attached anywhere. It is writable only if the descriptor is.
Result<Fd> detached_mount_of(const Fd& file);
Result<> attach_file(const Fd& detached_mount, const Path& target);

// In a new mount namespace: an empty, small tmpfs that no other namespace sees.
Result<Path> mount_scratch();

Result<> bind_read_only(const Path& directory, const Path& target);
Result<> make_device(const Path& target, dev_t number, uid_t owner);

// Makes `root` the read-only root, and lets go of everything else.
Result<> enter_root(const Path& root);

}  // namespace airlock::launcher
