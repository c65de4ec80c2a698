#include "launcher/mounts.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace airlock::launcher {
namespace {

Result<> restrict_mount(int directory, const char* path, uint64_t flags) {
  mount_attr attributes{.attr_set = flags | MOUNT_ATTR_NOSUID};
  if (::mount_setattr(directory, path, AT_EMPTY_PATH, &attributes, sizeof attributes) < 0) {
    return errno_error("restrict a mount");
  }
  return {};
}

Result<> bind_mount(const Path& directory, const Path& target, unsigned long flags) {
  TRY(make_directories(target));
  if (::mount(directory.c_str(), target.c_str(), nullptr, MS_BIND | flags, nullptr) < 0) {
    return errno_error("mount {}", directory.native());
  }
  return {};
}

Result<> set_propagation(unsigned long kind) {
  if (::mount(nullptr, "/", nullptr, MS_REC | kind, nullptr) < 0) return errno_error("keep mounts private");
  return {};
}

}  // namespace

Result<> keep_mounts_private() {
  if (::unshare(CLONE_NEWNS) < 0) return errno_error("make a mount namespace");
  return set_propagation(MS_SLAVE);
}

Result<Path> pin_directory(const Path& directory, uid_t owner, mode_t mode) {
  TRY(make_directory(directory, mode));
  TRY(const Fd held, open_file(directory, O_RDONLY | O_DIRECTORY | O_NOFOLLOW));
  struct stat status{};
  if (::fstat(held.get(), &status) < 0) return errno_error("examine {}", directory.native());
  if ((status.st_uid != 0 && status.st_uid != owner) || (status.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
    return fail(Code::kForbidden, "another user could have written in {}; remove it", directory.native());
  }
  if (::fchown(held.get(), owner, owner) < 0 || ::fchmod(held.get(), mode) < 0) {
    return errno_error("set the owner of {}", directory.native());
  }
  Path target = kRuntimeDirectory / directory.filename();
  TRY(bind_mount(fmt::format("/proc/self/fd/{}", held.get()), target, MS_REC));
  return target;
}

Result<Fd> detached_mount_of(const Fd& file) {
  struct stat status{};
  if (::fstat(file.get(), &status) < 0) return errno_error("examine a VM's file");
  if (!S_ISREG(status.st_mode)) return fail(Code::kInvalid, "a VM's file is not a regular file");
  // The jail must get no more access than the sender has, and O_PATH proves none.
  const int flags = ::fcntl(file.get(), F_GETFL);
  if ((flags & O_PATH) != 0 || ((flags & O_ACCMODE) != O_RDONLY && (flags & O_ACCMODE) != O_RDWR)) {
    return fail(Code::kInvalid, "a VM's file is not open for reading");
  }
  Fd mount{::open_tree(file.get(), "", AT_EMPTY_PATH | OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC)};
  if (!mount) return errno_error("mount a VM's file");
  const bool writable = (flags & O_ACCMODE) == O_RDWR;
  TRY(restrict_mount(mount.get(), "",
                     MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC | (writable ? 0 : MOUNT_ATTR_RDONLY)));
  return mount;
}

Result<> attach_file(const Fd& detached_mount, const Path& target) {
  TRY(open_file(target, O_WRONLY | O_CREAT | O_NOFOLLOW));
  if (::move_mount(detached_mount.get(), "", AT_FDCWD, target.c_str(), MOVE_MOUNT_F_EMPTY_PATH) < 0) {
    return errno_error("mount {}", target.native());
  }
  return {};
}

Result<Path> mount_scratch() {
  TRY(set_propagation(MS_PRIVATE));
  Path target = Path{kRuntimeDirectory} / "jail";
  TRY(make_directory(target, 0755));
  if (::mount("jail", target.c_str(), "tmpfs", MS_NOSUID, "mode=755,size=32m,nr_inodes=64") < 0) {
    return errno_error("mount the jail's root");
  }
  return target;
}

Result<> bind_read_only(const Path& directory, const Path& target) {
  TRY(bind_mount(directory, target, 0));
  return restrict_mount(AT_FDCWD, target.c_str(), MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV);
}

Result<> make_device(const Path& target, dev_t number, uid_t owner) {
  TRY(make_directories(target.parent_path()));
  if (::mknod(target.c_str(), S_IFCHR | 0600, number) < 0 || ::chown(target.c_str(), owner, owner) < 0) {
    return errno_error("make device {}", target.native());
  }
  return {};
}

Result<> enter_root(const Path& root) {
  // pivot_root(".", ".") stacks the old root on top of the new one, from where it can be detached.
  if (::chdir(root.c_str()) < 0 || ::syscall(SYS_pivot_root, ".", ".") < 0 ||
      ::umount2(".", MNT_DETACH) < 0 || ::chdir("/") < 0) {
    return errno_error("enter the jail's root");
  }
  return restrict_mount(AT_FDCWD, "/", MOUNT_ATTR_RDONLY);
}

}  // namespace airlock::launcher
