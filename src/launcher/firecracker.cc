#include "launcher/firecracker.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/if_tun.h>
#include <linux/openat2.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "launcher/privileges.h"

namespace airlock::launcher {
namespace {

constexpr const char* kApiSocket = "/run/api.sock";

// What the jailer uses before it changes uid, which clears them all.
constexpr uint64_t kJailerNeeds = 1U << CAP_CHOWN | 1U << CAP_DAC_OVERRIDE | 1U << CAP_FOWNER |
                                  1U << CAP_SETGID | 1U << CAP_SETUID | 1U << CAP_SYS_ADMIN | 1U << CAP_MKNOD;

// Firecracker opens its taps by name, so they must outlive our descriptors. They go with the namespace.
Result<> hand_over(const Fd& tap, uid_t owner) {
  if (::ioctl(tap.get(), TUNSETOWNER, owner) < 0 || ::ioctl(tap.get(), TUNSETPERSIST, 1) < 0) {
    return errno_error("hand over a tap");
  }
  return {};
}

class Firecracker final : public Program {
 public:
  explicit Firecracker(Path directory) : directory_{std::move(directory)} {}

  // The process has its cgroup and its namespaces already, and is the first of its PID namespace. So the
  // jailer has no reason to fork, and Firecracker stays the launcher's child.
  Result<> exec(const Cell& cell, const Path& scratch) const override {
    const std::string id = cell.request.id.uuid.text();
    const std::string uid = std::to_string(cell.uid);
    TRY(attach_vm_files(cell, scratch / "firecracker" / id / "root"));
    TRY(hand_over(cell.network.workload_tap, cell.uid));
    TRY(hand_over(cell.network.agent_tap, cell.uid));
    TRY(const Fd nothing, open_file("/dev/null", O_RDONLY));
    TRY(keep_only(std::array{nothing.get(), cell.console.get(), cell.console.get()}));
    TRY(limit_privileges(kJailerNeeds));
    return execute({directory_ / "jailer", "--id", id, "--exec-file", directory_ / "firecracker", "--uid",
                    uid, "--gid", uid, "--chroot-base-dir", scratch, "--resource-limit",
                    fmt::format("no-file={}", kMostOpenFiles), "--", "--api-sock", kApiSocket},
                   {});
  }

  // The jail owns its root, so no link in it is followed.
  Result<Fd> connect(pid_t process, Fd) const override {
    TRY(const Fd root, open_file(fmt::format("/proc/{}/root", process), O_PATH | O_DIRECTORY));
    open_how how{.flags = O_PATH | O_CLOEXEC,
                 .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV};
    const Fd name{static_cast<int>(::syscall(SYS_openat2, root.get(), kApiSocket, &how, sizeof how))};
    if (!name) return errno_error("find Firecracker's socket");

    sockaddr_un address{.sun_family = AF_UNIX};
    fmt::format("/proc/self/fd/{}", name.get()).copy(address.sun_path, sizeof address.sun_path - 1);
    Fd socket{::socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
    if (!socket || ::connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) < 0) {
      return errno_error("connect to Firecracker");
    }
    return socket;
  }

 private:
  Path directory_;
};

}  // namespace

std::unique_ptr<Program> make_firecracker(Path directory) {
  return std::make_unique<Firecracker>(std::move(directory));
}

}  // namespace airlock::launcher
