// The options of `airlock halt`.
#include "cli/subcommand.h"

namespace airlock::cli {

std::vector<Subcommand> halt_subcommands() { return {}; }

}  // namespace airlock::cli
