// The steps that build a jail's root.
#pragma once

#include "base/files.h"

namespace airlock::launcher {

// Root's, and gone at a reboot, like the jails.
inline constexpr const char* kRuntimeDirectory = "/run/airlock";

// Moves this process to a mount namespace of its own, which still sees what the host mounts later.
Result<> keep_mounts_private();

// Makes `directory` if it is missing, and pins it at the returned path, in this namespace. Renaming what lies
// above it then changes nothing, and the server can reach it even below a home that only its owner may enter.
// It must be no link, and writable by nobody but root and `owner`, to whom it is given.
Result<Path> pin_directory(const Path& directory, uid_t owner, mode_t mode);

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
