// What Tab offers. The scripts in deploy/completions only ask `airlock __complete`, and show its lines.
#pragma once

#include "cli/client/commands.h"
#include "cli/options/outline.h"

namespace airlock::cli {

// With nothing to offer, the shell completes a file's name.
struct Offers {
  Words words;
  bool wants_sandboxes = false;
  DataDirFlag data_dir;
};

// `typed` is what follows "airlock", and ends with the word at the cursor, which may be empty.
Offers offers_for(const std::vector<CommandOutline>& commands, const Words& typed);

// Prints them, with sandboxes' names if a server answers within a second.
int print_completions(const std::vector<CommandOutline>& commands, const Words& typed);

}  // namespace airlock::cli
