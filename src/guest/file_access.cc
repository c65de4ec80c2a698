#include "guest/file_access.h"

#include <linux/capability.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/text.h"
#include "guest/defaults.h"
#include "wire/limits.h"

namespace airlock::guest {
namespace {

constexpr long kUnchanged = -1;

int64_t nanoseconds_of(const timespec& time) {
  constexpr int64_t kPerSecond = 1'000'000'000;
  constexpr int64_t kMostSeconds = INT64_MAX / kPerSecond - 1;
  return std::clamp<int64_t>(time.tv_sec, -kMostSeconds, kMostSeconds) * kPerSecond + time.tv_nsec;
}

void describe_link(const Path& path, wire::File& file) {
  std::error_code error;
  file.set_link_text(std::filesystem::read_symlink(path, error).native());
  const Path target = std::filesystem::canonical(path, error);
  if (struct stat status{}; !error && ::stat(target.c_str(), &status) == 0) {
    file.mutable_target()->set_path(target.native());
    file.mutable_target()->set_mode(status.st_mode);
  }
}

// As many as the user may read and the protocol carries.
void describe_attributes(const Path& path, wire::File& file) {
  constexpr std::string_view kPrefix = "user.";
  std::array<char, wire::kMaxAttributesSize> buffer;
  const ssize_t listed = ::listxattr(path.c_str(), buffer.data(), buffer.size());
  if (listed <= 0) return;
  const std::string names{buffer.data(), static_cast<size_t>(listed)};
  size_t total = 0;
  for (const std::string_view name : split(names, '\0')) {
    if (!name.starts_with(kPrefix)) continue;
    const ssize_t size = ::getxattr(path.c_str(), std::string{name}.c_str(), buffer.data(), buffer.size());
    if (size < 0) continue;
    total += name.size() - kPrefix.size() + size;
    if (total > wire::kMaxAttributesSize || std::cmp_equal(file.attributes_size(), wire::kMaxAttributes))
      return;
    wire::Pair& attribute = *file.add_attributes();
    attribute.set_name(std::string{name.substr(kPrefix.size())});
    attribute.set_value(buffer.data(), size);
  }
}

}  // namespace

Result<std::unique_ptr<FileAccess>> FileAccess::begin(const wire::Location& location) {
  Accounts accounts = Accounts::load();
  TRY(Account account, accounts.find(location.user().empty() ? load_defaults().user : location.user()));
  TRY(Path path, account.resolve(location.path()));
  auto access = std::make_unique<FileAccess>(std::move(accounts), std::move(account), std::move(path),
                                             location.privileged());
  TRY(access->assume_identity());
  return access;
}

FileAccess::FileAccess(Accounts accounts, Account account, Path path, bool privileged)
    : accounts_{std::move(accounts)},
      account_{std::move(account)},
      path_{std::move(path)},
      privileged_{privileged} {}

// The raw system calls change one thread, where the C library's change all. It is the effective ids that
// change, not only the file system's, since /proc/sys goes by those and they take every capability with them.
// The real and saved ids stay root's, so the user cannot signal or trace this thread.
Result<> FileAccess::assume_identity() {
  if (account_.uid == ::geteuid() && account_.gid == ::getegid()) return {};
  assumed_ = true;
  if (::syscall(SYS_setgroups, account_.groups.size(), account_.groups.data()) < 0 ||
      ::syscall(SYS_setresgid, kUnchanged, account_.gid, kUnchanged) < 0 ||
      ::syscall(SYS_setresuid, kUnchanged, account_.uid, kUnchanged) < 0) {
    return errno_error("act as {}", account_.name);
  }
  return privileged_ ? set_privilege(true) : Result<>{};
}

FileAccess::~FileAccess() {
  if (!assumed_) return;
  ::syscall(SYS_setresuid, kUnchanged, 0, kUnchanged);
  ::syscall(SYS_setresgid, kUnchanged, 0, kUnchanged);
  ::syscall(SYS_setgroups, 0, nullptr);
}

Result<> FileAccess::set_privilege(bool on) const {
  if (!assumed_) return {};
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  if (::syscall(SYS_capget, &header, sets.data()) < 0) return errno_error("read capabilities");
  for (auto& set : sets) set.effective = on ? set.permitted : 0;
  if (::syscall(SYS_capset, &header, sets.data()) < 0) return errno_error("set capabilities");
  return {};
}

Result<wire::File> FileAccess::describe(const Path& path) const {
  struct stat status{};
  if (::lstat(path.c_str(), &status) < 0) return errno_error("look up {}", path.native());
  return describe(path, status);
}

wire::File FileAccess::describe(const Path& path, const struct stat& status) const {
  wire::File file;
  file.set_path(path.native());
  file.set_mode(status.st_mode);
  file.set_size(status.st_size);
  file.set_modified(nanoseconds_of(status.st_mtim));
  file.set_uid(status.st_uid);
  file.set_gid(status.st_gid);
  file.set_owner(accounts_.user_name(status.st_uid));
  file.set_group(accounts_.group_name(status.st_gid));
  file.set_link_count(status.st_nlink);
  if (S_ISLNK(status.st_mode)) {
    describe_link(path, file);
  } else {
    describe_attributes(path, file);
  }
  return file;
}

}  // namespace airlock::guest
