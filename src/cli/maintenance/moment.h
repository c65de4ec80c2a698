// The files of state/ as they were at one moment, while a server may be changing them. For the server's user.
//
// A server can be killed at any moment and loses nothing, so it removes a file only after the database has
// stopped needing it. While the database stands still, then, all that it needs is there. That lasts just long
// enough to give each file a second name, under which it stays until it has been read.
#pragma once

#include <map>
#include <string>

#include "base/files.h"

namespace airlock::cli::maintenance {

// Where to read each, by its name in the archive.
using Sources = std::map<std::string, Path>;

// What a backup holds of `root`/`folder` and the folders in that. Their names begin with `prefix` and
// `folder`.
Result<Sources> list_sources(const Path& root, const std::string& folder, std::string_view prefix);

// `stage` is an empty directory. It gets the database's copy, and if `is_live` the second names.
Result<Sources> hold_moment(const Path& state, const Path& stage, bool is_live);

// Makes `copy` what `disk` was at one moment, as a power cut would have left it. kTimeout if a guest wrote to
// it during every try for `patience`, and kNoSpace if the copy would leave less than `reserve` free.
Result<> copy_while_unwritten(const Path& disk, const Path& copy, uint64_t reserve, Duration patience);

}  // namespace airlock::cli::maintenance
