// Moving a store in a directory from one master key to another. Only the tenants' key blobs change.
#pragma once

#include <map>
#include <string>

#include "base/files.h"

namespace airlock::snapshot {

// For each tenant's key, by a description: whether `master` opens it, or else how it is damaged.
Result<std::map<std::string, Result<bool>>> try_keys(const Path& directory, const std::string& master);

// Puts each key that `from` opens under `to`, durably, and removes the drafts, where a copy might be. Each
// blob is whole at every moment, so after a crash it can be repeated. Nothing else may be using the store.
Result<> rewrap_keys(const Path& directory, const std::string& from, const std::string& to);

}  // namespace airlock::snapshot
