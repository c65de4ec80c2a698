#pragma once

#include <string>

#include "base/files.h"

namespace airlock::cli {

// What a cluster knows this data directory as: "node_" and a UUID, made on first use. A directory that has
// one is a node's.
inline constexpr const char* kNodeIdFile = "node-id";
Result<std::string> ensure_node_id(const Path& state_directory);

}  // namespace airlock::cli
