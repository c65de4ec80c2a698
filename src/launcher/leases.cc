#include "launcher/leases.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>

#include "base/defer.h"
#include "base/text.h"
#include "launcher/mounts.h"
#include "launcher/privileges.h"

namespace airlock::launcher {

Path leases_directory() { return Path{kRuntimeDirectory} / "leases"; }

Result<Fd> lock_leases(const Path& directory) {
  TRY(make_directory(directory.parent_path(), 0755));
  TRY(make_directory(directory, 0700));
  TRY(Fd held, open_file(directory, O_RDONLY | O_DIRECTORY));
  if (::flock(held.get(), LOCK_EX) < 0) return errno_error("lock {}", directory.native());
  return held;
}

Result<Leases::Lease> Leases::take(SandboxId id, const Resources& guest) {
  TRY(const Fd held, lock_leases(directory_));
  TRY(const auto taken, list_directory(directory_));
  uid_t uid = kFirstJailUid;
  while (std::ranges::binary_search(taken, std::to_string(uid))) ++uid;
  if (uid > kLastJailUid) return fail(Code::kNoCapacity, "every uid for jails is taken");

  const Cgroup cgroup{parents_, fmt::format("{}.{}", id.text(), uid)};
  std::string record = holder_;
  for (const Path& directory : cgroup.directories()) record += '\n' + directory.native();
  TRY(const Fd file, open_file(file_of(uid), O_WRONLY | O_CREAT | O_EXCL));
  Defer undo{[&] { std::ignore = release(uid); }};
  TRY(write_all(file, record));
  TRY(cgroup.create(guest));
  undo.dismiss();
  return Lease{.uid = uid, .cgroup = cgroup};
}

Result<> Leases::keep(uid_t uid, const Occupant& occupant) {
  TRY(const Fd file, open_file(file_of(uid), O_WRONLY | O_APPEND));
  return write_all(file, fmt::format("\nkept {} {} {}", occupant.life.id.text(), occupant.life.generation,
                                     occupant.build.name()));
}

Result<> Leases::release(uid_t uid) {
  TRY(const std::string record, read_file(file_of(uid)));
  for (const std::string_view line : split(record, '\n')) {
    if (line.starts_with('/')) TRY(destroy_cgroup(line));
  }
  return remove_tree(file_of(uid));
}

bool Leases::may_keep(const Kept& kept) const {
  const Cgroup& cgroup = kept.lease.cgroup;
  if (!parents_.fenced.empty() && cgroup.directories().back().parent_path() != parents_.fenced) return false;
  return cgroup.find_member(kept.lease.uid).has_value();
}

Result<std::vector<Leases::Kept>> Leases::release_all_but_kept() {
  TRY(const Fd held, lock_leases(directory_));
  TRY(const auto names, list_directory(directory_));
  std::vector<Kept> running;
  Result<> outcome;
  for (const std::string& name : names) {
    const auto uid = parse_number<uid_t>(name);
    if (!uid) continue;
    // Leases are written under the lock, so an empty one is of a launcher that died while writing it.
    const auto record = read_file(file_of(*uid));
    if (!record || !(record->empty() || record->starts_with(holder_ + '\n'))) continue;
    if (auto kept = parse_kept_lease(*uid, *record); kept && may_keep(*kept)) {
      running.push_back(*std::move(kept));
    } else if (auto released = release(*uid); !released) {
      outcome = std::move(released);
    }
  }
  parents_.remove_if_unused();
  TRY(std::move(outcome));
  return running;
}

std::optional<Leases::Kept> parse_kept_lease(uid_t uid, std::string_view record) {
  const auto lines = split(record, '\n');
  const auto words = split(lines.back(), ' ');
  const bool unified = lines.size() == 3;
  const bool has_fence = lines.size() == 6;
  if ((!unified && !has_fence && lines.size() != 5) || words.size() != 4 || words[0] != "kept")
    return std::nullopt;
  const auto id = SandboxId::parse(words[1]);
  const auto generation = parse_number<uint64_t>(words[2]);
  const auto build = Build::parse(words[3]);
  if (!id || !generation || !build) return std::nullopt;
  const Cgroup cgroup{{.cpu = lines[1],
                       .memory = lines[unified ? 1 : 2],
                       .pids = lines[unified ? 1 : 3],
                       .fenced = has_fence ? lines[4] : ""}};
  return Leases::Kept{.lease = {.uid = uid, .cgroup = cgroup},
                      .occupant = {.life = {.id = *id, .generation = *generation}, .build = *build}};
}

}  // namespace airlock::launcher
