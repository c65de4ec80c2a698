// A rotation is these steps, each of which is durable before the next, and can be repeated:
//   1. If the key is the data directory's own, the new one is written to `master-key.new`. If not, the
//      operator's file of it is synced.
//   2. `rotation` records both keys' fingerprints. While it exists no server starts.
//   3. The server's user moves all of state/ to the new key.
//   4. `master-key.new` becomes `master-key`, the old key is retired, and `rotation` goes.
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "base/text.h"
#include "cli/console.h"
#include "cli/host/master_key.h"
#include "cli/maintenance/apart.h"
#include "cli/maintenance/commands.h"
#include "cli/maintenance/marks.h"
#include "cli/maintenance/survey.h"
#include "control/resealing.h"
#include "snapshot/rewrap.h"

namespace airlock::cli::maintenance {
namespace {

constexpr std::string_view kNextKeyFile = "master-key.new";
constexpr std::string_view kOwnKey = "own";
constexpr std::string_view kOperatorsKey = "file";

// A rotation replaces and removes files of these names.
Result<> check_not_reserved(const Path& data_dir, const Path& key_file) {
  std::error_code missing;
  for (const Path& path : {absolute(key_file, missing), canonical(key_file, missing)}) {
    if (path.filename().native().starts_with(kNextKeyFile) &&
        equivalent(path.parent_path(), data_dir, missing)) {
      return fail(Code::kInvalid, "{}* are rotate-key's own names; move {} elsewhere",
                  (data_dir / kNextKeyFile).native(), path.native());
    }
  }
  return {};
}

// What replace_file leaves if it is killed in step 1. It has sealed nothing.
Result<> sweep_drafts(const Path& data_dir) {
  constexpr size_t kRandomLetters = 6;
  const std::string prefix = fmt::format("{}.", kNextKeyFile);
  TRY(const auto names, list_directory(data_dir));
  for (const std::string& name : names) {
    std::error_code gone;
    if (name.starts_with(prefix) && name.size() == prefix.size() + kRandomLetters &&
        std::ranges::all_of(name.substr(prefix.size()),
                            [](unsigned char c) { return std::isalnum(c) != 0; }) &&
        is_regular_file(symlink_status(data_dir / name, gone)))
      TRY(remove_tree(data_dir / name));
  }
  return {};
}

// For a key of which Airlock keeps no copy. /dev/stdin and /dev/fd/N lead through the kernel's magic links,
// to files that may have no name, or soon have none.
Result<> make_key_file_durable(const Path& file) {
  const open_how how{.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_MAGICLINKS};
  const Fd held{static_cast<int>(::syscall(SYS_openat2, AT_FDCWD, file.c_str(), &how, sizeof how))};
  if (!held && errno != ELOOP) return errno_error("examine the file of --new-key");
  if (struct stat status{}; !held || ::fstat(held.get(), &status) < 0 || !S_ISREG(status.st_mode)) {
    return fail(
        Code::kInvalid,
        "with --master-key, Airlock keeps no copy of the new key; save it in a regular file, and give "
        "--new-key that file's own name");
  }
  std::error_code error;
  const Path real = canonical(file, error);
  if (error) return system_failure(error.value(), "find " + file.native());
  for (const Path& path : {real, real.parent_path(), absolute(file).parent_path()}) {
    TRY(const Fd opened, open_file(path, O_RDONLY));
    // The two come from file systems that have nothing to write.
    if (::fsync(opened.get()) < 0 && errno != EINVAL && errno != EROFS)
      return errno_error("sync {}", path.native());
  }
  return {};
}

// For the server's user. Whatever would stop step 3 must be found here, while a server can still start.
Result<> check_can_rotate(const Path& state, const std::string& key) {
  TRY(const Survey found, survey(state, key));
  if (!found.damage.empty()) {
    return fail(Code::kConflict, "{}; put it back from a backup first, while this key can still open it",
                found.damage.front());
  }
  TRY(check_room(state, 2 * file_size(state / kDatabaseFile) + 16 * kMiB));
  for (const std::string& what : found.foreign)
    print_progress(fmt::format("Another key sealed {}: left as it is", what));
  return {};
}

// A template's programs have been started under the old egress root, and many read their roots only once.
// The bases themselves stay for as long as snapshots need them. See node/bases.cc for the names.
Result<> forget_started_templates(const Path& bases) {
  if (!file_exists(bases)) return {};
  TRY(const auto names, list_directory(bases));
  for (const std::string& name : names) {
    if (name.starts_with("recipe-") && !name.contains("-base-")) TRY(remove_tree(bases / name));
  }
  return sync_path(bases);
}

Result<> move_state(const Path& state, const std::string& from, const std::string& to) {
  TRY(remove_tree(state / kBackupStage));
  TRY(snapshot::rewrap_keys(state / "snapshots", from, to));
  TRY(store::Database db, store::Database::open(state / kDatabaseFile));
  TRY(control::reseal(db, from, to));
  return forget_started_templates(state / "bases");
}

class Rotation {
 public:
  Rotation(Path data_dir, const Fd& lock, std::optional<Path> key_file, std::optional<Path> new_key_file)
      : data_dir_{std::move(data_dir)},
        lock_{lock},
        key_file_{std::move(key_file)},
        new_key_file_{std::move(new_key_file)} {}

  Result<> run() {
    if (key_file_ && !new_key_file_) {
      return fail(Code::kInvalid,
                  "Airlock never writes to the file of --master-key; make another, as with openssl rand -hex "
                  "32, and name it with --new-key");
    }
    if (std::error_code missing; !key_file_ && is_symlink(data_dir_ / kMasterKeyFile, missing)) {
      return fail(Code::kInvalid, "{} is a link; name its file with --master-key, and another with --new-key",
                  (data_dir_ / kMasterKeyFile).native());
    }
    for (const auto& file : {key_file_, new_key_file_}) {
      if (file) TRY(check_not_reserved(data_dir_, *file));
    }
    TRY(from_, read_master_key(data_dir_, key_file_));
    TRY(file_exists(data_dir_ / kRotationFile) ? resume() : begin());
    if (const auto done = finish(); !done) {
      return fail(done.error().code, "{}; run the same command again to finish the rotation",
                  done.error().message);
    }
    print_progress(
        key_file_
            ? fmt::format("The master key has changed. From now on, start the server with --master-key {}",
                          new_key_file_->native())
            : fmt::format("The master key has changed. Keep a copy of {}",
                          (data_dir_ / kMasterKeyFile).native()));
    print_progress("Make a new backup: earlier ones still need the old key, and still open with it");
    return {};
  }

 private:
  Result<> as_the_server(const std::function<Result<>(const Path&)>& work) const {
    TRY(run_apart({lock_.get()}, [&]() -> Result<std::string> {
      TRY(const Path state, enter_state(data_dir_));
      TRY(work(state));
      return "";
    }));
    return {};
  }

  std::string record() const {
    return fmt::format("{} {} {}\n", key_file_ ? kOperatorsKey : kOwnKey, retiring_, fingerprint_of(to_));
  }

  Result<> begin() {
    TRY(check_not_retired(data_dir_, from_));
    if (key_file_ && new_key_file_) TRY(make_key_file_durable(*new_key_file_));
    TRY(to_, new_key_file_ ? read_master_key(data_dir_, new_key_file_) : random_master_key());
    if (to_ == from_ || !check_not_retired(data_dir_, to_))
      return fail(Code::kInvalid, "the new key has been this data directory's before; make another");
    TRY(as_the_server([&](const Path& state) { return check_can_rotate(state, from_); }));

    if (!key_file_ && !new_key_file_) TRY(sweep_drafts(data_dir_));
    if (!key_file_) TRY(replace_file(data_dir_ / kNextKeyFile, master_key_text(to_), 0600));
    retiring_ = fingerprint_of(from_);
    return replace_file(data_dir_ / kRotationFile, record(), 0600);
  }

  Result<> resume() {
    TRY(const std::string recorded, read_file(data_dir_ / kRotationFile, kKiB));
    const auto words = split(trim(recorded), ' ');
    if (words.size() != 3)
      return fail(Code::kInternal, "{} is damaged", (data_dir_ / kRotationFile).native());
    retiring_ = words[1];
    const bool is_in_place = !key_file_ && !file_exists(data_dir_ / kNextKeyFile);
    TRY(to_, is_in_place ? from_
                         : read_master_key(data_dir_, key_file_ ? new_key_file_ : data_dir_ / kNextKeyFile));
    TRY(const std::string asked_for, new_key_file_ ? read_master_key(data_dir_, new_key_file_) : to_);
    if (record() != recorded || asked_for != to_ || (!is_in_place && fingerprint_of(from_) != retiring_)) {
      return fail(Code::kConflict, "an interrupted rotation has to be finished first, with {}",
                  words[0] == kOwnKey ? "neither --master-key nor --new-key"
                                      : "the same two keys as --master-key and --new-key");
    }
    print_progress("Finishing the rotation that was interrupted");
    return {};
  }

  Result<> finish() const {
    if (from_ != to_) {
      TRY(as_the_server([&](const Path& state) { return move_state(state, from_, to_); }));
      if (!key_file_) TRY(rename_durably(data_dir_ / kNextKeyFile, data_dir_ / kMasterKeyFile));
    }
    TRY(retire(data_dir_, retiring_));
    TRY(remove_tree(data_dir_ / kRotationFile));
    return sync_path(data_dir_);
  }

  const Path data_dir_;
  const Fd& lock_;
  const std::optional<Path> key_file_;
  const std::optional<Path> new_key_file_;
  std::string from_;  // The same as `to_` once the new key is in place.
  std::string to_;
  std::string retiring_;  // The old key's fingerprint.
};

}  // namespace

Result<> rotate_key(const HostOptions& host, const std::optional<Path>& new_key_file) {
  TRY(const Path data_dir, find_data_dir(host.data_dir));
  TRY(check_not_a_node(data_dir, "a cluster's master key cannot be changed"));
  TRY(const Fd lock, lock_while_stopped(data_dir));
  TRY(const Fd alone, lock_for_maintenance(data_dir));
  return Rotation{data_dir, lock, host.master_key, new_key_file}.run();
}

}  // namespace airlock::cli::maintenance
