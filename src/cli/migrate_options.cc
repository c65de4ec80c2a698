// The options of `airlock migrate`.
#include "cli/subcommand.h"

namespace airlock::cli {

std::vector<Subcommand> migrate_subcommands() { return {}; }

}  // namespace airlock::cli
