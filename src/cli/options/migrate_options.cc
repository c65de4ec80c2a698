// The options of `airlock migrate`.
#include "cli/data_dir.h"
#include "cli/host/migrate.h"
#include "cli/options/subcommand.h"

namespace airlock::cli {
namespace {

struct Options : Arguments {
  MigrateOptions migrate;
};

void add_options(CLI::App& app, Options& options) {
  MigrateOptions& migrate = options.migrate;
  add_value(app, "--database", migrate.database, "URL",
            "The cluster's PostgreSQL, with no tenant's data yet");
  add_value(app, "--bucket", migrate.bucket, "s3://NAME[/PREFIX]", "The cluster's bucket");
  add_value(app, "--s3-endpoint", migrate.s3_endpoint, "URL", "Where the bucket is, if not on AWS");
  add_value(app, "--s3-region", migrate.s3_region, "REGION", "The bucket's region");
  add_value(app, "--master-key", migrate.master_key, "FILE", "The key for snapshots [the data directory's]");
}

Result<int> run(Options& options) {
  TRY(migrate(options.data_dir.value_or(default_data_dir()), options.migrate));
  return 0;
}

}  // namespace

std::vector<Subcommand> migrate_subcommands() {
  return {{.name = "migrate",
           .summary = "Move this machine's data into a cluster, while the server is stopped",
           .is_configured = true,
           .prepare = with_options<Options>(add_options, run)}};
}

}  // namespace airlock::cli
