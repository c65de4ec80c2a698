// The options of `airlock halt`.
#include "cli/data_dir.h"
#include "cli/host/halt.h"
#include "cli/options/subcommand.h"

namespace airlock::cli {

std::vector<Subcommand> halt_subcommands() {
  const auto run = [](const Arguments& arguments) -> Result<int> {
    TRY(halt(arguments.data_dir.value_or(default_data_dir())));
    return 0;
  };
  return {{.name = "halt",
           .summary = "End the VMs that a stopped server left running; their disks stay",
           .is_configured = true,
           .prepare = [run](CLI::App&) -> Action { return run; }}};
}

}  // namespace airlock::cli
