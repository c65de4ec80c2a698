// What a master key opens in state/. For the server's user.
#pragma once

#include <string>
#include <vector>

#include "base/files.h"

namespace airlock::cli::maintenance {

inline constexpr const char* kDatabaseFile = "airlock.db";

// In state/. The server empties scratch/ when it starts, so a backup that is killed leaves nothing for long.
inline constexpr const char* kBackupStage = "scratch/backup";

struct Survey {
  size_t schema = 0;
  size_t opened = 0;
  std::vector<std::string> foreign;  // What another key has sealed.
  std::vector<std::string> damage;
};

// Fails if there is no database, if that is a newer Airlock's, or if the key is plainly the wrong one.
Result<Survey> survey(const Path& state, const std::string& master_key);

// Fails unless `bytes` are free on the file system of `directory`.
Result<> check_room(const Path& directory, uint64_t bytes);

}  // namespace airlock::cli::maintenance
