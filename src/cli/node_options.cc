// The options of `airlock node`.
#include "cli/subcommand.h"

namespace airlock::cli {

std::vector<Subcommand> node_subcommands() { return {}; }

}  // namespace airlock::cli
