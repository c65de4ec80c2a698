// `airlock node`: seeing and steering a cluster's nodes.
#pragma once

#include "cli/client/commands.h"

namespace airlock::cli {

struct DrainOptions {
  bool no_wait = false;
  std::optional<std::string> timeout;  // As it was typed.
};

Result<int> manage_nodes(const DataDirFlag& data_dir, const VerbOptions& options, const DrainOptions& drain);

}  // namespace airlock::cli
