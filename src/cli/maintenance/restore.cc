// The server's user reads the archive, shut into a draft within the data directory. Only once it has read all
// of it, and has ended, does root move anything into place. While the draft exists no server starts.
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>

#include "base/defer.h"
#include "base/text.h"
#include "cli/console.h"
#include "cli/data_dir.h"
#include "cli/host/master_key.h"
#include "cli/maintenance/apart.h"
#include "cli/maintenance/marks.h"
#include "cli/maintenance/unpack.h"
#include "launcher/privileges.h"

namespace airlock::cli::maintenance {
namespace {

struct Job {
  Path file;
  Fd archive;
  RestoreOptions options;
  std::optional<std::string> master_key;
};

Result<Fd> open_archive(const Path& file) {
  if (file != "-") return open_file(file, O_RDONLY);
  if (::isatty(STDIN_FILENO) != 0)
    return fail(Code::kInvalid, "standard input is a terminal; redirect it, or name a file");
  return duplicate(STDIN_FILENO);
}

Result<> sync_file_system(const Path& directory) {
  TRY(const Fd held, open_file(directory, O_RDONLY | O_DIRECTORY));
  if (::syncfs(held.get()) < 0) return errno_error("write out what was restored");
  return {};
}

Result<Label> unpack_apart(const Job& job, const Path& tree) {
  const auto fingerprint = job.master_key.transform(fingerprint_of);
  const auto label = run_apart({job.archive.get()}, [&]() -> Result<std::string> {
    if (::geteuid() == 0) TRY(enter_alone(tree));
    TRY(const Label found, unpack(job.archive, "/", job.options, fingerprint));
    // The long sync belongs here, where an interrupt is cleaned up after.
    if (!job.options.only_checks) TRY(sync_file_system("/"));
    return to_text(found);
  });
  if (!label) return while_doing(job.file == "-" ? "the archive" : job.file.native(), label.error());
  return parse_label(*label);
}

Result<> check_only(const Job& job) {
  std::string nowhere = "/tmp/airlock-check-XXXXXX";
  if (::mkdtemp(nowhere.data()) == nullptr) return errno_error("make a temporary directory");
  const Defer discard{[&] { ::rmdir(nowhere.c_str()); }};
  if (::chmod(nowhere.c_str(), 0555) < 0) return errno_error("set the mode of {}", nowhere);
  TRY(const Label label, unpack_apart(job, nowhere));
  print_progress(fmt::format("The backup is whole. Airlock {} made it at {}, {} its keys", label.version,
                             label.made_at, label.includes_keys ? "with" : "without"));
  if (job.master_key) print_progress("The master key is the one that it needs");
  return {};
}

Result<> try_lock(const Fd& file, const Path& data_dir) {
  if (::flock(file.get(), LOCK_EX | LOCK_NB) == 0) return {};
  return fail(Code::kConflict, "another airlock is using {}", data_dir.native());
}

// A server that is turned away leaves its lock, and a new file system has lost+found.
Result<> check_empty(const Path& data_dir) {
  TRY(const auto names, list_directory(data_dir));
  for (const std::string& name : names) {
    if (name == kRestoreDraft || name == "lock" || name == "lost+found") continue;
    return fail(Code::kAlreadyExists,
                "{} is not empty: it has {}; move it aside, or choose another --data-dir", data_dir.native(),
                name);
  }
  const auto lock = open_file(data_dir / "lock", O_RDONLY | O_NOFOLLOW);
  return lock ? try_lock(*lock, data_dir) : Result<>{};
}

// As ensure_api_key does.
Result<> give_to_invoker(const Path& file) {
  const auto id = [](const char* text) {
    return parse_number<uid_t>(text != nullptr ? text : "").value_or(0);
  };
  if (!file_exists(file) ||
      ::lchown(file.c_str(), id(std::getenv("SUDO_UID")), id(std::getenv("SUDO_GID"))) == 0)
    return {};
  return errno_error("give away {}", file.filename().native());
}

Result<Label> make_tree(const Job& job, const Path& tree) {
  TRY(remove_tree(tree));
  TRY(make_directory(tree, 0700));
  if (::chown(tree.c_str(), launcher::kServerUid, launcher::kServerUid) < 0)
    return errno_error("set the owner of {}", tree.native());
  TRY(Label label, unpack_apart(job, tree));
  TRY(take_over(tree, job.options));
  TRY(give_to_invoker(tree / "api-key"));
  if (job.master_key && label.key_was_in_data_dir)
    TRY(replace_file(tree / kMasterKeyFile, master_key_text(*job.master_key), 0600));
  return label;
}

Result<> move_into_place(const Path& tree, const Path& data_dir) {
  TRY(const auto names, list_directory(tree));
  std::vector<Path> moved;
  Defer undo{[&] {
    for (const Path& path : moved) std::ignore = remove_tree(path);
  }};
  for (const std::string& name : names) TRY(rename_durably(tree / name, moved.emplace_back(data_dir / name)));
  undo.dismiss();
  return {};
}

Result<Label> restore_into(const Job& job, const Path& data_dir) {
  TRY(check_empty(data_dir));
  const Path draft = data_dir / kRestoreDraft;
  TRY(make_directory(draft, 0700));
  TRY(const Fd held, open_file(draft, O_RDONLY | O_DIRECTORY | O_NOFOLLOW));
  TRY(try_lock(held, data_dir));
  const Defer discard{[&] { std::ignore = remove_tree(draft); }};
  TRY(check_empty(data_dir));  // Again, now that no server can start.

  TRY(Label label, make_tree(job, draft / "tree"));
  TRY(sync_file_system(draft));
  TRY(move_into_place(draft / "tree", data_dir));
  return label;
}

// The innermost first.
std::vector<Path> missing_folders(const Path& directory) {
  std::vector<Path> missing;
  for (Path path = absolute(directory); !file_exists(path) && path.has_relative_path();
       path = path.parent_path())
    missing.push_back(path);
  return missing;
}

}  // namespace

Result<> restore(const HostOptions& host, const Path& file, const RestoreOptions& options) {
  if (::geteuid() != 0 && !options.only_checks)
    return fail(Code::kForbidden, "the data directory is root's; run this with sudo");
  Job job{.file = file, .options = options};
  TRY(job.archive, open_archive(file));
  if (host.master_key && !options.without_key) {
    TRY(job.master_key, read_master_key(host.data_dir, host.master_key));
  }
  if (options.only_checks) return check_only(job);

  Defer undo{[made = missing_folders(host.data_dir)] {
    for (const Path& folder : made) ::rmdir(folder.c_str());
  }};
  TRY(const Path data_dir, make_data_dir(host.data_dir));
  TRY(const Label label, restore_into(job, data_dir));
  undo.dismiss();
  TRY(sync_path(data_dir));

  print_progress(fmt::format("Restored the backup of {} into {}", label.made_at, data_dir.native()));
  if (!options.trusts_programs) {
    print_progress(
        "Its VMMs were left out. A suspended sandbox wakes only if this machine has the same one; see "
        "--trust-programs");
  }
  print_progress("API keys are as they were at that time: any that was revoked since must be revoked again");
  const bool has_key = file_exists(data_dir / kMasterKeyFile);
  print_progress(fmt::format("Start the server with: {}{}", serve_command(data_dir),
                             has_key ? "" : " --master-key FILE"));
  return {};
}

}  // namespace airlock::cli::maintenance
