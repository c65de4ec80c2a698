#include "guest/root.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "base/text.h"
#include "guest/mounts.h"
#include "model/disk_layout.h"

namespace airlock::guest {
namespace {

namespace layout = disk_layout;

// Where each is mounted.
struct Drives {
  Path base;
  Path release;  // Empty if there is none.
  Path own;
};

bool is_real_directory(const Path& path) {
  struct stat status{};
  return ::lstat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode);
}

bool has_entries(const Path& directory) {
  std::error_code error;
  return is_real_directory(directory) && !is_empty(directory, error) && !error;
}

// The VMMs do not agree on the drives' order, so each is known by what it is.
Result<Drives> mount_drives() {
  Drives drives;
  TRY(const auto names, list_directory("/sys/block"));
  for (const std::string& name : names) {
    if (!name.starts_with("vd")) continue;
    TRY(const std::string read_only, read_file("/sys/block/" + name + "/ro"));
    const std::string device = "/dev/" + name;
    const Path top = "/" + name;
    if (trim(read_only) == "1") {
      TRY(mount({device.c_str(), top.c_str(), "ext4", MS_RDONLY, "no_prefetch_block_bitmaps"}));
      (file_exists(top / layout::kDefaults) ? drives.release : drives.base) = top;
    } else {
      // The disk is sparse, so its inode tables are zero already; writing them would only fill it.
      TRY(mount(
          {device.c_str(), top.c_str(), "ext4", MS_NOATIME, "noinit_itable,no_prefetch_block_bitmaps"}));
      drives.own = top;
    }
  }
  if (drives.base.empty() || drives.own.empty()) {
    return fail(Code::kNotFound, "there is no {} virtio disk", drives.own.empty() ? "writable" : "read-only");
  }
  return drives;
}

// `lowers` go from the top down.
Result<> mount_overlay(const std::vector<std::string>& lowers, const Path& upper, const Path& work,
                       const Path& target) {
  TRY(make_directory(work, 0700));
  // Without redirect_dir, renaming a directory of a layer fails.
  const std::string options = fmt::format("lowerdir={},upperdir={},workdir={},redirect_dir=on",
                                          fmt::join(lowers, ":"), upper.native(), work.native());
  return mount({"overlay", target.c_str(), "overlay", MS_NOATIME, options.c_str()});
}

// With the owner and the mode that the build left on its own.
Result<> make_data_directory(const Drives& drives) {
  const Path data = drives.own / layout::kData;
  if (file_exists(data)) return {};
  struct stat model{};
  if (drives.release.empty() || ::stat((drives.release / layout::kData).c_str(), &model) < 0) {
    return make_directory(data, 01777);
  }
  TRY(make_directory(data, model.st_mode & ALLPERMS));
  if (::chown(data.c_str(), model.st_uid, model.st_gid) < 0) return errno_error("hand over /data");
  return {};
}

// /data is a plain directory of the disk, unless the template has files there. They then lie under it, since
// a copy would cost each new sandbox as much as they weigh.
Result<> mount_data(const Drives& drives, const Path& image) {
  TRY(make_data_directory(drives));
  const Path data = drives.own / layout::kData;
  const Path target = Path{kNewRoot} / layout::kData;
  // An image may have a link or a file of that name, which a mount would cost it.
  if (struct stat status{}; ::lstat(target.c_str(), &status) == 0 && !S_ISDIR(status.st_mode)) return {};

  std::vector<std::string> lowers;
  for (const Path& top : {drives.release, image}) {
    if (!top.empty() && has_entries(top / layout::kData)) lowers.push_back(top / layout::kData);
  }
  if (lowers.empty()) return mount({data.c_str(), target.c_str(), nullptr, MS_BIND});
  return mount_overlay(lowers, data, drives.own / "data-work", target);
}

}  // namespace

Result<Root> assemble_root() {
  TRY(const Drives drives, mount_drives());
  const Path& built = drives.release.empty() ? drives.own : drives.release;
  Root root{.has_image = is_real_directory(built / layout::kImage)};
  const Path image = root.has_image ? built / layout::kImage : Path{};
  TRY(root.base_layer, open_file(drives.base, O_PATH | O_DIRECTORY));
  if (file_exists(built / layout::kDefaults)) {
    TRY(root.defaults, read_file(built / layout::kDefaults));
  }

  std::vector<std::string> lowers;
  if (!drives.release.empty() && is_real_directory(drives.release / layout::kUpper)) {
    lowers.push_back(drives.release / layout::kUpper);
  }
  lowers.push_back(root.has_image ? image : drives.base);
  TRY(make_directory(drives.own / layout::kUpper, 0755));
  TRY(mount_overlay(lowers, drives.own / layout::kUpper, drives.own / layout::kWork, kNewRoot));
  TRY(mount_data(drives, image));
  return root;
}

}  // namespace airlock::guest
