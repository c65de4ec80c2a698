#include "launcher/fence.h"

#include <sys/mount.h>

#include "launcher/mounts.h"
#include "watchdog/protocol.h"

namespace airlock::launcher {
namespace {

constexpr size_t kNameDigits = 16;

Result<Path> find_v2() {
  Path own = Path{kRuntimeDirectory} / "cgroup2";
  for (const Path& top : {Path{kCgroupMount}, Path{kCgroupMount} / "unified", own}) {
    if (file_exists(top / "cgroup.controllers")) return top;
  }
  TRY(keep_mounts_private());
  TRY(make_directories(own));
  if (::mount("cgroup2", own.c_str(), "cgroup2", MS_NOSUID | MS_NODEV | MS_NOEXEC, nullptr) < 0) {
    return errno_error("mount cgroup v2, for its freezer");
  }
  return own;
}

}  // namespace

Result<Fence> Fence::of(const std::string& holder) {
  TRY(const Path top, find_v2());
  return Fence{top / ("airlock-" + holder.substr(0, kNameDigits))};
}

Path Fence::jails() const { return home_ / watchdog::kJailsCgroup; }
Path Fence::watchdog() const { return home_ / watchdog::kOwnCgroup; }

Result<CgroupParents> Fence::parents(bool uses_host_cgroups) const {
  TRY(CgroupParents found, uses_host_cgroups ? CgroupParents::find_at_top() : CgroupParents::find());
  if (found.unified()) found.cpu = found.memory = found.pids = jails();
  found.fenced = jails();
  return found;
}

Result<> Fence::create() const {
  for (const Path& directory : {home_, jails(), watchdog()}) TRY(make_directory(directory, 0755));
  if (file_exists(jails() / "cgroup.kill")) return {};
  TRY(remove());
  return fail(Code::kUnsupported, "a cluster's node needs Linux 5.14 or later");
}

Result<> Fence::remove() const {
  for (const std::string& name : list_directory(jails()).value_or(std::vector<std::string>{})) {
    if (std::error_code error; is_directory(jails() / name, error)) TRY(destroy_cgroup(jails() / name));
  }
  for (const Path& directory : {watchdog(), jails(), home_}) TRY(destroy_cgroup(directory));
  return {};
}

Result<> Fence::freeze() const { return write_setting(jails() / "cgroup.freeze", "1"); }

}  // namespace airlock::launcher
