#include "builder/disk.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <linux/mount.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/text.h"
#include "builder/accounts.h"
#include "model/disk_layout.h"

namespace airlock::builder {
namespace {

constexpr const char* kDraft = "draft";

Result<std::string> find_device() {
  TRY(const auto names, list_directory("/sys/block"));
  for (const std::string& name : names) {
    if (!name.starts_with("vd")) continue;
    TRY(const std::string read_only, read_file("/sys/block/" + name + "/ro"));
    if (trim(read_only) == "0") return "/dev/" + name;
  }
  return fail(Code::kNotFound, "there is no writable virtio disk");
}

}  // namespace

// A mount that is attached nowhere has a namespace of its own, and needs no directory in the image.
Result<Disk> Disk::enter() {
  TRY(const std::string device, find_device());
  const Fd settings{static_cast<int>(::syscall(SYS_fsopen, "ext4", FSOPEN_CLOEXEC))};
  if (!settings ||
      ::syscall(SYS_fsconfig, settings.get(), FSCONFIG_SET_STRING, "source", device.c_str(), 0) < 0 ||
      ::syscall(SYS_fsconfig, settings.get(), FSCONFIG_CMD_CREATE, nullptr, nullptr, 0) < 0) {
    return errno_error("open the file system of {}", device);
  }
  constexpr unsigned kInert = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC | MOUNT_ATTR_NOATIME;
  const Fd mount{static_cast<int>(::syscall(SYS_fsmount, settings.get(), FSMOUNT_CLOEXEC, kInert))};
  if (!mount || ::fchdir(mount.get()) < 0) return errno_error("mount {}", device);
  return Disk{"."};
}

Result<Tree> Disk::draft() const {
  TRY(make_directory(top_ / kDraft, 0755));
  return Tree{top_ / kDraft};
}

Tree Disk::upper() const { return Tree{top_ / disk_layout::kUpper}; }

// With the directory itself gone, nothing that still runs can leave a file there. The next boot makes
// another.
Result<> Disk::adopt_draft() const {
  TRY(draft());
  if (::rename((top_ / kDraft).c_str(), (top_ / disk_layout::kImage).c_str()) < 0) {
    return errno_error("adopt the image");
  }
  // The disk's own directory is mounted over the image's, and so must look like it.
  const Path data = top_ / disk_layout::kData;
  struct stat model{};
  if (::lstat((top_ / disk_layout::kImage / "data").c_str(), &model) == 0 && S_ISDIR(model.st_mode) &&
      (::chown(data.c_str(), model.st_uid, model.st_gid) < 0 ||
       ::chmod(data.c_str(), model.st_mode & ALLPERMS) < 0)) {
    return errno_error("hand over /data");
  }
  return remove_tree(top_ / disk_layout::kUpper);
}

Result<> Disk::write_defaults(const Tree& root, const RunDefaults& defaults) const {
  if (const auto owner = find_owner(root, defaults.user.empty() ? "user" : defaults.user); !owner) {
    return while_doing("the template's user", owner.error());
  }
  return replace_file(top_ / disk_layout::kDefaults, to_text(defaults), 0600);
}

Result<> Disk::freeze() const {
  TRY(const Fd top, open_file(top_, O_RDONLY | O_DIRECTORY));
  if (::ioctl(top.get(), FIFREEZE, 0) < 0) return errno_error("freeze the disk");
  return {};
}

}  // namespace airlock::builder
