#include "launcher/leases.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>

#include "base/defer.h"
#include "base/text.h"
#include "launcher/privileges.h"

namespace airlock::launcher {

Result<Fd> Leases::lock() const {
  TRY(make_directory(directory_, 0700));
  TRY(Fd held, open_file(directory_, O_RDONLY | O_DIRECTORY));
  if (::flock(held.get(), LOCK_EX) < 0) return errno_error("lock {}", directory_.native());
  return held;
}

Result<Leases::Lease> Leases::take(SandboxId id, const Resources& guest) {
  TRY(const Fd held, lock());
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

Result<> Leases::release(uid_t uid) {
  TRY(const std::string record, read_file(file_of(uid)));
  const auto lines = split(record, '\n');
  for (const std::string_view directory : std::span{lines}.subspan(1)) TRY(destroy_cgroup(directory));
  return remove_tree(file_of(uid));
}

Result<> Leases::release_all() {
  TRY(const Fd held, lock());
  TRY(const auto names, list_directory(directory_));
  Result<> outcome;
  for (const std::string& name : names) {
    const auto uid = parse_number<uid_t>(name);
    if (!uid) continue;
    // Leases are written under the lock, so an empty one is of a launcher that died while writing it.
    const auto record = read_file(file_of(*uid));
    if (!record || !(record->empty() || record->starts_with(holder_ + '\n'))) continue;
    if (auto released = release(*uid); !released) outcome = std::move(released);
  }
  // Refused, rightly, while another server has jails in them.
  for (const Path& parent : parents_.distinct()) ::rmdir(parent.c_str());
  return outcome;
}

}  // namespace airlock::launcher
