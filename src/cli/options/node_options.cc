// The options of `airlock node`.
#include "cli/client/nodes.h"
#include "cli/options/subcommand.h"

namespace airlock::cli {
namespace {

struct Options : Arguments {
  VerbOptions verb;
  DrainOptions drain;
};

void add_node(CLI::App& app, Options& options) {
  auto* const no_wait = app.add_flag("--no-wait", options.drain.no_wait, "For drain: only begin it");
  add_value(app, "--timeout", options.drain.timeout, "TIME", "For drain: how long to wait [1h]")
      ->excludes(no_wait);
  auto* const quiet = app.add_flag("-q,--quiet", options.verb.quiet, "Print only the ids, and no progress");
  app.add_flag("--json", options.verb.as_json, "Print JSON, for scripts")->excludes(quiet);
}

Result<int> run_node(Options& options) {
  options.verb.verb = options.operands[0];
  options.verb.operands.assign(options.operands.begin() + 1, options.operands.end());
  return manage_nodes(options.data_dir, options.verb, options.drain);
}

}  // namespace

std::vector<Subcommand> node_subcommands() {
  return {{.name = "node",
           .summary = "List, cordon, drain or forget a cluster's nodes",
           .operands = "{ls | cordon NODE | uncordon NODE | drain NODE | rm NODE}",
           .least_operands = 1,
           .most_operands = 2,
           .prepare = with_options<Options>(add_node, run_node)}};
}

}  // namespace airlock::cli
