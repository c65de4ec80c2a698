// What the database needs and a backup has not found. For the server's user.
#pragma once

#include <string>

#include "cli/maintenance/moment.h"

namespace airlock::cli::maintenance {

// A line for each thing that `sources`, from hold_moment, lacks. Past a thousand they are only counted.
Result<std::string> find_gaps(const Path& state, const Sources& sources, const std::string& master_key);

}  // namespace airlock::cli::maintenance
