// The files by which a data directory says that a restore or a rotation is unfinished, and which keys it has
// given up. All are root's.
#pragma once

#include "base/files.h"

namespace airlock::cli::maintenance {

inline constexpr const char* kRestoreDraft = ".restoring";
inline constexpr const char* kRotationFile = "rotation";     // See rotate.cc.
inline constexpr const char* kRetiredFile = "retired-keys";  // A fingerprint on each line.

// Each says what to do.
Result<> check_no_restore_unfinished(const Path& data_dir);
Result<> check_nothing_unfinished(const Path& data_dir);
Result<> check_not_retired(const Path& data_dir, std::string_view master_key);
Result<> check_not_a_node(const Path& data_dir, std::string_view advice);

// Whether guests may have outlived their server. See launcher/leases.h.
bool has_jails(const Path& data_dir);

Result<> retire(const Path& data_dir, std::string_view fingerprint);

// As root: the real path of a data directory that exists.
Result<Path> find_data_dir(const Path& data_dir);

// The data directory's own lock. kConflict if a server is running.
Result<Fd> lock_while_stopped(const Path& data_dir);

// Keeps out every other backup and rotation, but not a server.
Result<Fd> lock_for_maintenance(const Path& data_dir);

}  // namespace airlock::cli::maintenance
