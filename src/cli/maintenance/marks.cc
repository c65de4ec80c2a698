#include "cli/maintenance/marks.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>

#include "base/crypto.h"
#include "cli/console.h"
#include "cli/data_dir.h"
#include "cli/host/data_lock.h"
#include "cli/host/master_key.h"
#include "cli/host/node_id.h"
#include "cli/maintenance/apart.h"
#include "launcher/mounts.h"

namespace airlock::cli::maintenance {
namespace {

Result<std::string> read_retired(const Path& data_dir) {
  return file_exists(data_dir / kRetiredFile) ? read_file(data_dir / kRetiredFile) : std::string{};
}

}  // namespace

Result<> check_no_restore_unfinished(const Path& data_dir) {
  if (!file_exists(data_dir / kRestoreDraft)) return {};
  return fail(Code::kConflict, "a restore into {} has not finished; wait for it, or run it again",
              data_dir.native());
}

Result<> check_nothing_unfinished(const Path& data_dir) {
  TRY(check_no_restore_unfinished(data_dir));
  if (!file_exists(data_dir / kRotationFile)) return {};
  return fail(Code::kConflict,
              "a change of the master key of {} was interrupted; to finish it, run sudo airlock rotate-key "
              "again, with the same options",
              data_dir.native());
}

Result<> check_not_retired(const Path& data_dir, std::string_view master_key) {
  TRY(const std::string retired, read_retired(data_dir));
  if (!retired.contains(fingerprint_of(master_key))) return {};
  return fail(Code::kConflict,
              "rotate-key has replaced this master key, which opens nothing in {} any more; use the new one",
              data_dir.native());
}

// Its own database and snapshots, if it has any, date from before it joined.
Result<> check_not_a_node(const Path& data_dir, std::string_view advice) {
  if (!file_exists(data_dir / "state" / kNodeIdFile)) return {};
  return fail(Code::kConflict, "{} is a node's data directory; {}", data_dir.native(), advice);
}

bool has_jails(const Path& data_dir) {
  const Path leases = Path{launcher::kRuntimeDirectory} / "leases";
  const std::string holder = sha256(data_dir.native());
  return std::ranges::any_of(
      list_directory(leases).value_or(std::vector<std::string>{}),
      [&](const std::string& name) { return read_file(leases / name).value_or("").starts_with(holder); });
}

Result<> retire(const Path& data_dir, std::string_view fingerprint) {
  TRY(const std::string retired, read_retired(data_dir));
  if (retired.contains(fingerprint)) return {};
  return replace_file(data_dir / kRetiredFile, fmt::format("{}{}\n", retired, fingerprint), 0600);
}

Result<Path> find_data_dir(const Path& data_dir) {
  if (::geteuid() != 0) return fail(Code::kForbidden, "the data directory is root's; run this with sudo");
  TRY(check_no_restore_unfinished(data_dir));
  if (!file_exists(data_dir / "state"))
    return fail(Code::kNotFound, "{} is not a data directory; see --data-dir", data_dir.native());
  return make_data_dir(data_dir);
}

Result<Fd> lock_while_stopped(const Path& data_dir) {
  auto lock = lock_data_dir(data_dir, print_progress);
  if (lock || lock.error().code != Code::kAlreadyExists) return lock;
  return fail(Code::kConflict, "{}; stop it first", lock.error().message);
}

// A file that root alone can open, or any user could keep backups from being made.
Result<Fd> lock_for_maintenance(const Path& data_dir) {
  TRY(Fd lock, open_file(data_dir / "maintenance-lock", O_RDWR | O_CREAT | O_NOFOLLOW));
  if (::flock(lock.get(), LOCK_EX | LOCK_NB) == 0) return lock;
  if (errno != EWOULDBLOCK) return errno_error("lock {}", data_dir.native());
  return fail(Code::kConflict, "a backup or a rotation of {} is under way", data_dir.native());
}

}  // namespace airlock::cli::maintenance
