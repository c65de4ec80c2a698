#include "guest/boot.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <array>

#include "base/files.h"
#include "guest/defaults.h"
#include "guest/foreign_image.h"
#include "guest/machine.h"
#include "guest/mounts.h"
#include "guest/root.h"

namespace airlock::guest {
namespace {

constexpr unsigned long kInert = MS_NOSUID | MS_NODEV | MS_NOEXEC;
constexpr Mount kDevices{"devtmpfs", "/dev", "devtmpfs", MS_NOSUID, "mode=755"};
constexpr Mount kSys{"sysfs", "/sys", "sysfs", kInert};

Result<> load_modules() {
  if (!file_exists("/modules")) return {};
  TRY(const auto names, list_directory("/modules"));
  for (const std::string& name : names) {
    TRY(const Fd module, open_file("/modules/" + name, O_RDONLY));
    // ENODEV: a faster variant of something, for a CPU that this is not.
    if (::syscall(SYS_finit_module, module.get(), "", 0) < 0 && errno != EEXIST && errno != ENODEV) {
      return errno_error("load module {}", name);
    }
  }
  return remove_tree("/modules");
}

// The kernel's threads share PID 1's root, so from here on they find its modprobe.
Result<> switch_root() {
  if (::chdir(kNewRoot) < 0 || ::mount(".", "/", nullptr, MS_MOVE, nullptr) < 0 || ::chroot(".") < 0 ||
      ::chdir("/") < 0) {
    return errno_error("switch to the root file system");
  }
  return {};
}

Result<> mount_kernel_file_systems() {
  for (const Mount& each : {
           Mount{"proc", "/proc", "proc", kInert},
           kSys,
           Mount{"cgroup2", "/sys/fs/cgroup", "cgroup2", kInert},
           kDevices,
           Mount{"devpts", "/dev/pts", "devpts", MS_NOSUID | MS_NOEXEC, "gid=5,mode=620,ptmxmode=666"},
           Mount{"shm", "/dev/shm", "tmpfs", MS_NOSUID | MS_NODEV, "mode=1777"},
           Mount{"mqueue", "/dev/mqueue", "mqueue", kInert},
       }) {
    TRY(mount(each));
  }
  return {};
}

// Not on an image, whose programs expect what it and its build have put there, as in a container.
Result<> mount_run() {
  TRY(mount({"run", "/run", "tmpfs", MS_NOSUID | MS_NODEV, "mode=755,size=10%"}));
  return make_directory("/run/lock", 01777);
}

// What udev would do. Opening one of the nodes loads its module.
Result<> complete_dev() {
  for (const auto& [link, target] : {std::pair{"/dev/fd", "/proc/self/fd"},
                                     {"/dev/stdin", "/proc/self/fd/0"},
                                     {"/dev/stdout", "/proc/self/fd/1"},
                                     {"/dev/stderr", "/proc/self/fd/2"}}) {
    if (::symlink(target, link) < 0) return errno_error("link {}", link);
  }
  struct Node {
    const char* path;
    unsigned minor;
    mode_t mode;
  };
  constexpr unsigned kMiscMajor = 10;
  TRY(make_directory("/dev/net", 0755));
  for (const auto& [path, minor, mode] : {Node{"/dev/fuse", 229, 0666}, Node{"/dev/net/tun", 200, 0666},
                                          Node{"/dev/loop-control", 237, 0600}}) {
    if ((::mknod(path, S_IFCHR, makedev(kMiscMajor, minor)) < 0 && errno != EEXIST) ||
        ::chmod(path, mode) < 0) {
      return errno_error("make {}", path);
    }
  }
  return {};
}

// Workloads inherit these. Their cgroup is what limits their number.
Result<> set_resource_limits() {
  constexpr rlimit kFiles{.rlim_cur = 16'384, .rlim_max = 1'048'576};
  constexpr rlimit kUnlimited{.rlim_cur = RLIM_INFINITY, .rlim_max = RLIM_INFINITY};
  if (::setrlimit(RLIMIT_NOFILE, &kFiles) < 0 || ::setrlimit(RLIMIT_NPROC, &kUnlimited) < 0) {
    return errno_error("set resource limits");
  }
  return {};
}

// An operator's kernel may lack any of these, and still runs sandboxes.
void tune_kernel() {
  for (const auto& [name, value] : {
           std::pair{"kernel/pid_max", "4194304"},
           {"kernel/threads-max", "65536"},  // Above any workload's limit, so the agent always gets a thread.
           {"vm/oom_dump_tasks", "0"},  // After a fork bomb, that is thousands of lines on a serial port.
           {"fs/inotify/max_user_instances", "1024"},
           {"fs/inotify/max_user_watches", "262144"},
           {"fs/protected_symlinks", "1"},
           {"fs/protected_hardlinks", "1"},
       }) {
    std::ignore = write_setting(Path{"/proc/sys"} / name, value);
  }
}

}  // namespace

Result<> boot() {
  ::umask(022);
  TRY(mount(kDevices));
  TRY(mount(kSys));
  TRY(load_modules());
  TRY(Root root, assemble_root());
  TRY(switch_root());
  TRY(mount_kernel_file_systems());
  TRY(complete_dev());
  if (root.has_image) {
    furnish_image("/");
    TRY(load_modules_from(std::move(root.base_layer)));
  } else {
    TRY(mount_run());
  }
  TRY(install_defaults(root.defaults));
  TRY(set_resource_limits());
  tune_kernel();
  return set_hostname("sandbox");
}

}  // namespace airlock::guest
