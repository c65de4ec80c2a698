// A migration is these steps, each of which can be repeated:
//   1. The id of the node to be is drafted in state/scratch/migration/.
//   2. The snapshots go to the bucket.
//   3. One transaction copies the records, and names that id as their origin.
//   4. The id takes its place in state/, which makes the data directory a node's.
#include "cli/host/migrate.h"

#include <unistd.h>

#include <array>

#include "base/crypto.h"
#include "cli/console.h"
#include "cli/host/master_key.h"
#include "cli/host/node_id.h"
#include "cli/maintenance/apart.h"
#include "cli/maintenance/marks.h"
#include "cli/maintenance/survey.h"
#include "launcher/mounts.h"
#include "node/export.h"
#include "node/record.h"
#include "snapshot/bucket.h"
#include "store/maintenance.h"
#include "store/migrations.h"
#include "store/transfer.h"

namespace airlock::cli {
namespace {

using maintenance::kDatabaseFile;
using store::Database;

// A server empties scratch/ when it starts. So once one has run, no earlier migration passes for complete.
constexpr const char* kDraft = "scratch/migration";
constexpr const char* kStage = "scratch/migrate";
constexpr std::string_view kHowToRest =
    "start the server and stop it again, without --on-exit keep, so that it suspends what runs";

std::string host_name() {
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  return name.data();
}

// The schema is brought up to date in a copy, so the Airlock that wrote the original can still open that.
Result<Database> open_copy(const Path& state) {
  TRY(maintenance::check_room(state, 2 * file_size(state / kDatabaseFile) + 16 * kMiB));
  TRY(remove_tree(state / kStage));
  for (const Path& folder : {(state / kStage).parent_path(), state / kStage})
    TRY(make_directory(folder, 0700));
  const Path copy = state / kStage / kDatabaseFile;
  TRY(store::copy_at_a_standstill(state / kDatabaseFile, copy, [] { return Result<>{}; }));
  TRY(Database db, Database::open(copy));
  TRY(store::migrate(db, store::migrations()));
  return db;
}

Result<store::Arrival> describe_machine(const Path& state, const std::string& master_key, bool is_a_node) {
  store::Arrival arrival{.key_mark = hmac_sha256(master_key, "cluster"), .node_name = host_name()};
  if (!is_a_node) TRY(make_directory(state / kDraft, 0700));
  TRY(arrival.node_id, ensure_node_id(is_a_node ? state : state / kDraft));
  if (!file_exists(state / "lives")) return arrival;
  TRY(const auto names, list_directory(state / "lives"));
  for (const std::string& name : names) {
    if (const auto life = node::parse_directory_name(name)) arrival.lives.push_back(*life);
  }
  return arrival;
}

struct Migration {
  // As the server's user.
  Result<> run() {
    TRY(const maintenance::Survey found, maintenance::survey(state, master_key));
    const Defer tidy{[&] { std::ignore = remove_tree(state / kStage); }};
    TRY(Database machine, open_copy(state));
    const bool is_a_node = file_exists(state / kNodeIdFile);
    TRY(const store::Arrival arrival, describe_machine(state, master_key, is_a_node));
    TRY(store::migrate(cluster, store::migrations()));
    TRY(const bool is_done, store::has_arrived(machine, cluster, arrival));
    if (is_done) {
      print_progress("An earlier run has migrated this machine to that database; nothing was copied now");
    } else if (is_a_node) {
      return fail(
          Code::kConflict,
          "the data directory is a node's, and its own records date from before it joined a cluster; to "
          "migrate them all the same, remove state/{}",
          kNodeIdFile);
    } else {
      for (const std::string& damage : found.damage) print_progress("Damaged, and taken as it is: " + damage);
      TRY(copy(machine, arrival));
    }
    if (!is_a_node) TRY(rename_durably(state / kDraft / kNodeIdFile, state / kNodeIdFile));
    return remove_tree(state / kDraft);
  }

  Result<> copy(Database& machine, const store::Arrival& arrival) {
    if (const auto rests = store::check_at_rest(machine); !rests)
      return fail(rests.error().code, "{}; {}", rests.error().message, kHowToRest);
    TRY(node::export_to_bucket(state, images, master_key, bucket, print_progress));
    print_progress("Copying the records");
    const auto unknown = store::transfer(machine, cluster, arrival);
    if (!unknown)
      return fail(unknown.error().code, "{}; it is safe to run this again", unknown.error().message);
    for (const SandboxRef& life : *unknown) {
      print_progress(fmt::format("No sandbox has state/lives/{}, so the cluster will not use it",
                                 node::directory_name(life)));
    }
    return {};
  }

  Database cluster;
  std::shared_ptr<snapshot::Blobs> bucket;
  std::string master_key;
  Path images;
  Path state;
};

// It connects while it is root, who alone may be able to read the files of certificates and passwords.
Result<> migrate_apart(const Path& data_dir, const MigrateOptions& options, const std::string& master_key) {
  auto cluster = Database::connect(options.database);
  if (!cluster) return while_doing("--database", cluster.error());
  Migration migration{.cluster = *std::move(cluster), .master_key = master_key};
  TRY(migration.bucket,
      snapshot::open_bucket(
          {.url = options.bucket, .endpoint = options.s3_endpoint, .region = options.s3_region}));
  TRY(launcher::keep_mounts_private());
  TRY(migration.images, launcher::pin_directory(data_dir / "images", 0, 0755));
  TRY(migration.state, maintenance::enter_state(data_dir));
  return migration.run();
}

void tell_what_comes_next(const Path& data_dir, const MigrateOptions& options) {
  const std::string key = options.master_key.value_or(data_dir / kMasterKeyFile);
  std::string bucket = options.bucket;
  if (options.s3_endpoint) bucket += " --s3-endpoint " + *options.s3_endpoint;
  if (options.s3_region) bucket += " --s3-region " + *options.s3_region;
  print_progress(fmt::format("Migrated {}. Start a replica wherever you like, with copies of the two keys:",
                             data_dir.native()));
  print_progress(fmt::format(
      "  airlock serve --role control --database URL --master-key {} --api-key-file {} --advertise HOST:8081",
      key, (data_dir / "api-key").native()));
  print_progress("Then start this machine as a node. It has the disks of the sandboxes that are stopped:");
  print_progress(fmt::format(
      "  sudo airlock serve --role node --data-dir {} --control HOST:8081 --master-key {} --bucket {} "
      "--advertise THIS_HOST:8082",
      data_dir.native(), key, bucket));
}

}  // namespace

Result<> migrate(const Path& given_dir, const MigrateOptions& options) {
  if (options.database.empty() || options.bucket.empty())
    return fail(Code::kInvalid, "name the cluster's database with --database, and its bucket with --bucket");
  TRY(const Path data_dir, maintenance::find_data_dir(given_dir));
  TRY(const Fd lock, maintenance::lock_while_stopped(data_dir));
  TRY(const Fd alone, maintenance::lock_for_maintenance(data_dir));
  TRY(maintenance::check_nothing_unfinished(data_dir));
  if (maintenance::has_jails(data_dir))
    return fail(Code::kConflict, "{} has VMs that are running; {}", data_dir.native(), kHowToRest);
  TRY(const std::string master_key, read_master_key(data_dir, options.master_key));
  TRY(maintenance::check_not_retired(data_dir, master_key));
  TRY(maintenance::run_apart({lock.get()}, [&]() -> Result<std::string> {
    TRY(migrate_apart(data_dir, options, master_key));
    return "";
  }));
  tell_what_comes_next(data_dir, options);
  return {};
}

}  // namespace airlock::cli
