// Root writes the label and its own files. The server's user writes all of state/, into a pipe, so root opens
// nothing there, and what it has written is out of that user's reach.
#include <fcntl.h>
#include <fmt/chrono.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "base/defer.h"
#include "base/text.h"
#include "cli/console.h"
#include "cli/data_dir.h"
#include "cli/host/data_lock.h"
#include "cli/host/master_key.h"
#include "cli/maintenance/apart.h"
#include "cli/maintenance/archive_writer.h"
#include "cli/maintenance/commands.h"
#include "cli/maintenance/gaps.h"
#include "cli/maintenance/layout.h"
#include "cli/maintenance/marks.h"
#include "cli/maintenance/moment.h"
#include "cli/maintenance/survey.h"

namespace airlock::cli::maintenance {
namespace {

constexpr int kLacksSomething = 3;
constexpr Duration kPatienceWithADisk = 5s;

struct Plan {
  Path data_dir;
  Label label;
  std::string master_key;
  bool is_live = false;  // A server or a guest may be writing.
  uint64_t reserve = 0;
};

Result<> write_out(const Fd& output, std::string_view bytes) {
  const auto written = write_all(output, bytes);
  return written ? written : fail(written.error().code, "the archive: {}", written.error().message);
}

Result<Sources> list_roots_files(const Path& data_dir) {
  TRY(Sources images, list_sources(data_dir, "images", ""));
  TRY(Sources programs, list_sources(data_dir, "vmm", ""));
  images.merge(programs);
  return images;
}

Result<> write_roots_part(const Plan& plan, const Sources& files, const Fd& output) {
  // In a frame of its own, so that it has been checked before anything is made of it.
  TRY(ArchiveWriter head, ArchiveWriter::open(std::bind_front(write_out, std::cref(output))));
  TRY(head.add_text(kLabelEntry, to_text(plan.label)));
  TRY(head.finish(ArchiveWriter::Then::kMore));

  TRY(ArchiveWriter archive, ArchiveWriter::open(std::bind_front(write_out, std::cref(output))));
  if (plan.label.includes_keys) {
    TRY(archive.add_text(kMasterKeyFile, master_key_text(plan.master_key)));
    if (file_exists(plan.data_dir / "api-key")) TRY(archive.add_file("api-key", plan.data_dir / "api-key"));
  }
  if (file_exists(plan.data_dir / kRetiredFile))
    TRY(archive.add_file(kRetiredFile, plan.data_dir / kRetiredFile));
  for (const auto& [name, source] : files) TRY(archive.add_file(name, source));
  TRY(archive.add_directory(kStateEntry));
  return archive.finish(ArchiveWriter::Then::kMore);
}

// If the disk is left out, takes its record out of `sources`, and gives a line for the operator.
Result<std::string> add_live_disk(const Plan& plan, const std::string& name, const Path& stage,
                                  Sources& sources, ArchiveWriter& archive) {
  const Path copy = stage / "disk";
  const Defer discard{[&] { ::unlink(copy.c_str()); }};
  const auto copied = copy_while_unwritten(sources.at(name), copy, plan.reserve, kPatienceWithADisk);
  if (copied) {
    TRY(archive.add_file(name, copy));
    return "";
  }
  const Path life = Path{name}.parent_path();
  if (copied.error().code != Code::kTimeout && copied.error().code != Code::kNoSpace)
    return while_doing(name, copied.error());
  sources.erase(life / "record");
  return fmt::format("The disk of {} is left out: {}\n", life.stem().native(), copied.error().message);
}

// As the server's user. Gives the lines about what it lacks.
Result<std::string> write_state(const Plan& plan, const Fd& output) {
  TRY(const Path state, enter_state(plan.data_dir));
  const Path stage = state / kBackupStage;
  TRY(remove_tree(stage));
  TRY(make_directory(stage.parent_path(), 0700));
  TRY(make_directory(stage, 0700));
  if (const auto room = check_room(stage, plan.reserve + file_size(state / kDatabaseFile)); !room)
    return while_doing("copy the database, and keep --disk-reserve", room.error());
  TRY(Sources sources, hold_moment(state, stage, plan.is_live));
  TRY(std::string notes, find_gaps(state, sources, plan.master_key));

  TRY(ArchiveWriter archive, ArchiveWriter::open(std::bind_front(write_out, std::cref(output))));
  for (const auto& [name, source] : sources) {
    const Place::Kind kind = place_of(name).value_or(Place{}).kind;
    if (kind == Place::Kind::kDisk && plan.is_live) {
      TRY(const std::string note, add_live_disk(plan, name, stage, sources, archive));
      notes += note;
    } else if (kind == Place::Kind::kRecipe) {
      std::error_code broken;  // Then the base is booted again.
      const std::string base = read_symlink(source, broken);
      if (is_digest(base)) TRY(archive.add_link(name, base));
    } else {
      TRY(archive.add_file(name, source));
    }
  }
  TRY(archive.add_text(kEndEntry, notes));
  TRY(archive.finish(ArchiveWriter::Then::kNothing));
  return notes;
}

Result<std::string> write_archive(const Plan& plan, const Fd& output) {
  TRY(const Sources files, list_roots_files(plan.data_dir));
  TRY(write_roots_part(plan, files, output));

  TRY(Pipe pipe, make_pipe());
  TRY(Apart writer, Apart::start({pipe.write.get()}, [&] { return write_state(plan, pipe.write); }));
  pipe.write.reset();
  std::string piece(kMiB, '\0');
  for (size_t count = 1; count > 0;) {
    TRY(count, read_some(pipe.read, piece));
    TRY(write_out(output, {piece.data(), count}));
  }
  TRY(std::string notes, writer.wait());
  if (::fsync(output.get()) < 0 && errno != EINVAL) return errno_error("save the archive");  // Not a pipe.
  TRY(const Sources files_now, list_roots_files(plan.data_dir));
  if (!std::ranges::includes(files, files_now))
    return fail(Code::kConflict, "a server changed the images or the VMMs meanwhile; try again");
  return notes;
}

Result<std::string> write_and_tidy(const Plan& plan, const Fd& output) {
  const Defer tidy{[&] {
    std::ignore = run_apart({}, [&]() -> Result<std::string> {
      TRY(const Path state, enter_state(plan.data_dir));
      TRY(remove_tree(state / kBackupStage));
      return "";
    });
  }};
  return run_apart({output.get()}, [&] { return write_archive(plan, output); });
}

// In the best way that the file system has: NFS lacks the first, and many under FUSE the second too. The last
// takes the name with an empty file, and replaces only that. The draft's own name may stay.
Result<> name_without_replacing(const Path& draft, const Path& file) {
  if (::renameat2(AT_FDCWD, draft.c_str(), AT_FDCWD, file.c_str(), RENAME_NOREPLACE) == 0) return {};
  if (errno != EEXIST && ::link(draft.c_str(), file.c_str()) == 0) return {};
  if (errno == EEXIST) return fail(Code::kAlreadyExists, "{} exists already", file.native());
  TRY(open_file(file, O_WRONLY | O_CREAT | O_EXCL));
  if (::rename(draft.c_str(), file.c_str()) == 0) return {};
  const int number = errno;
  ::unlink(file.c_str());
  return system_failure(number, "name " + file.native());
}

// The file has its name only once it is whole and durable.
Result<std::string> write_to_file(const Plan& plan, const Path& file) {
  std::string draft = file.native() + ".partial-XXXXXX";
  const Fd output{::mkostemp(draft.data(), O_CLOEXEC)};
  if (!output) return errno_error("create {}", file.native());
  const Defer discard{[&] { ::unlink(draft.c_str()); }};
  TRY(std::string notes, write_and_tidy(plan, output));
  TRY(name_without_replacing(draft, file));
  TRY(sync_path(absolute(file).parent_path()));
  return notes;
}

Result<std::string> write_to_standard_output(const Plan& plan) {
  TRY(const Fd output, duplicate(STDOUT_FILENO));
  return write_and_tidy(plan, output);
}

Result<> check_target(const Path& file) {
  std::error_code missing;
  if (file.empty()) return fail(Code::kInvalid, "name a file for the archive, or - for a pipe");
  if (file == "-" && ::isatty(STDOUT_FILENO) != 0)
    return fail(Code::kInvalid, "standard output is a terminal; redirect it, or name a file");
  if (file != "-" && exists(symlink_status(file, missing)))
    return fail(Code::kAlreadyExists, "{} exists already", file.native());
  return {};
}

// A backup that names the wrong key could not be restored with the right one.
Result<size_t> check_state(const Plan& plan) {
  TRY(const std::string schema, run_apart({}, [&]() -> Result<std::string> {
        TRY(const Path state, enter_state(plan.data_dir));
        TRY(const Survey found, survey(state, plan.master_key));
        for (const std::string& damage : found.damage)
          print_progress("Damaged, and taken as it is: " + damage);
        return std::to_string(found.schema);
      }));
  return parse_number<size_t>(schema).value_or(0);
}

}  // namespace

Result<int> back_up(const HostOptions& host, const Path& file, const BackupOptions& options,
                    std::string_view version) {
  TRY(check_target(file));
  Plan plan;
  TRY(plan.data_dir, find_data_dir(host.data_dir));
  TRY(check_not_a_node(plan.data_dir, "back up the cluster's database and bucket instead"));
  TRY(const Fd alone, lock_for_maintenance(plan.data_dir));
  const auto lock = lock_data_dir(plan.data_dir, print_progress);
  if (!lock && lock.error().code != Code::kAlreadyExists) return Failure{lock.error()};
  TRY(check_nothing_unfinished(plan.data_dir));
  plan.is_live = !lock || has_jails(plan.data_dir);
  plan.reserve = plan.is_live ? host.disk_reserve_mib * kMiB : 0;

  if (!host.master_key && !file_exists(plan.data_dir / kMasterKeyFile)) {
    return fail(Code::kNotFound,
                "{} has no master key; if its server is given --master-key, give that here too",
                plan.data_dir.native());
  }
  TRY(plan.master_key, read_master_key(plan.data_dir, host.master_key));
  TRY(check_not_retired(plan.data_dir, plan.master_key));
  plan.label = {.version = std::string{version},
                .made_at = fmt::format("{:%FT%TZ}", fmt::gmtime(std::time(nullptr))),
                .key_fingerprint = fingerprint_of(plan.master_key),
                .key_was_in_data_dir = !host.master_key,
                .includes_keys = options.includes_keys};
  TRY(plan.label.schema, check_state(plan));
  TRY(const std::string notes, file == "-" ? write_to_standard_output(plan) : write_to_file(plan, file));

  print_progress("Backed up " + plan.data_dir.native());
  if (plan.is_live)
    print_progress("Sandboxes that are running or paused will come back stopped, as after a power cut");
  print_progress(
      options.includes_keys
          ? "The keys are in it: whoever has it can read every snapshot and secret"
          : fmt::format("The master key is not in it, and a restore needs that: keep a copy of {} elsewhere",
                        host.master_key.value_or(plan.data_dir / kMasterKeyFile).native()));
  if (notes.empty()) return 0;
  for (const std::string_view line : split(trim(notes), '\n')) print_progress(line);
  return kLacksSomething;
}

}  // namespace airlock::cli::maintenance
