// The options of the commands that look after a data directory.
#include "cli/host/halt.h"
#include "cli/host/migrate.h"
#include "cli/maintenance/commands.h"
#include "cli/options/subcommand.h"

namespace airlock::cli {
namespace {

struct Options : Arguments {
  HostOptions host;
  maintenance::BackupOptions backup;
  maintenance::RestoreOptions restore;
  std::optional<Path> new_key;
  MigrateOptions migrate;
};

void add_backup(CLI::App& app, Options& options) {
  app.add_flag("--include-keys", options.backup.includes_keys,
               "Put the master key and the first API key in it, so that it opens all by itself");
  add_master_key(app, options.host.master_key);
  add_disk_reserve(app, options.host);
}

void add_restore(CLI::App& app, Options& options) {
  maintenance::RestoreOptions& restore = options.restore;
  add_value(app, "--master-key", options.host.master_key, "FILE",
            "The key that the backup was made under, unless that is in it");
  app.add_flag("--no-master-key", restore.without_key,
               "Go on without that key, which snapshots and secrets need");
  app.add_flag("--trust-programs", restore.trusts_programs, "Also restore its VMMs, which root will run");
  app.add_flag("--check", restore.only_checks, "Only read it through, and write nothing");
}

void add_rotation(CLI::App& app, Options& options) {
  add_value(app, "--master-key", options.host.master_key, "FILE", "The present key [the data directory's]");
  add_value(app, "--new-key", options.new_key, "FILE",
            "The next one; needed with --master-key [a random one]");
}

void add_migrate(CLI::App& app, Options& options) {
  MigrateOptions& migrate = options.migrate;
  add_value(app, "--database", migrate.database, "URL",
            "The cluster's PostgreSQL, with no tenant's data yet");
  add_value(app, "--bucket", migrate.bucket, "s3://NAME[/PREFIX]", "The cluster's bucket");
  add_value(app, "--s3-endpoint", migrate.s3_endpoint, "URL", "Where the bucket is, if not on AWS");
  add_value(app, "--s3-region", migrate.s3_region, "REGION", "The bucket's region");
  add_master_key(app, migrate.master_key);
}

const HostOptions& with_data_dir(Options& options) {
  options.host.data_dir = data_dir_of(options);
  return options.host;
}

}  // namespace

std::vector<Subcommand> maintenance_subcommands() {
  return {
      {.name = "backup",
       .summary = "Write the data directory to one archive",
       .operands = "FILE|-",
       .least_operands = 1,
       .most_operands = 1,
       .is_configured = true,
       .prepare = with_options<Options>(add_backup,
                                        [](Options& o) {
                                          return maintenance::back_up(with_data_dir(o), o.operands[0],
                                                                      o.backup, AIRLOCK_VERSION);
                                        })},
      {.name = "restore",
       .summary = "Make a data directory from a backup",
       .operands = "FILE|-",
       .least_operands = 1,
       .most_operands = 1,
       .is_configured = true,
       .prepare = with_options<Options>(add_restore,
                                        [](Options& o) {
                                          return as_status(maintenance::restore(with_data_dir(o),
                                                                                o.operands[0], o.restore));
                                        })},
      {.name = "rotate-key",
       .summary = "Replace the master key, while the server is stopped",
       .is_configured = true,
       .prepare = with_options<Options>(
           add_rotation,
           [](Options& o) { return as_status(maintenance::rotate_key(with_data_dir(o), o.new_key)); })},
      {.name = "migrate",
       .summary = "Move this machine's data into a cluster, while the server is stopped",
       .is_configured = true,
       .prepare = with_options<Options>(
           add_migrate, [](Options& o) { return as_status(migrate(data_dir_of(o), o.migrate)); })},
      {.name = "halt",
       .summary = "End the VMs that a stopped server left running; their disks stay",
       .is_configured = true,
       .prepare = with_options<Options>([](CLI::App&, Options&) {},
                                        [](Options& o) { return as_status(halt(data_dir_of(o))); })},
  };
}

}  // namespace airlock::cli
