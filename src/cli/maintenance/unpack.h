// Turning a backup into files, and giving root its share of them.
#pragma once

#include "base/files.h"
#include "cli/maintenance/commands.h"
#include "cli/maintenance/layout.h"

namespace airlock::cli::maintenance {

// Not for root. Writes below `tree`, or with `only_checks` nowhere. Stops at the label unless the backup will
// have its master key: in itself, or as the one with `key_fingerprint`. Tells the operator what it lacks.
Result<Label> unpack(const Fd& archive, const Path& tree, const RestoreOptions& options,
                     const std::optional<std::string>& key_fingerprint);

// For root, once the process that unpacked has ended. Takes from it all of `tree` but state/, and trusts it
// in nothing: anything but the folders and the plain files that a backup has is an error.
Result<> take_over(const Path& tree, const RestoreOptions& options);

}  // namespace airlock::cli::maintenance
