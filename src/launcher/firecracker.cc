#include "launcher/firecracker.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/if_tun.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "launcher/privileges.h"
#include "launcher/spawn.h"

namespace airlock::launcher {
namespace {

constexpr const char* kApiSocket = "/run/api.sock";

// What the jailer uses before it changes uid, which clears them all.
constexpr uint64_t kJailerNeeds = 1U << CAP_CHOWN | 1U << CAP_DAC_OVERRIDE | 1U << CAP_FOWNER |
                                  1U << CAP_SETGID | 1U << CAP_SETUID | 1U << CAP_SYS_ADMIN | 1U << CAP_MKNOD;

// Firecracker opens its taps by name.
Result<> hand_over(const Fd& tap, uid_t owner) {
  if (::ioctl(tap.get(), TUNSETOWNER, owner) < 0) return errno_error("hand over a tap");
  return {};
}

class Firecracker final : public Program {
 public:
  explicit Firecracker(Path builds) : builds_{std::move(builds)} {}

  // The process has its cgroup and its namespaces already, and is the first of its PID namespace. So the
  // jailer has no reason to fork, and Firecracker stays the launcher's child.
  Result<> exec(const Cell& cell, const Path& scratch) const override {
    const Path build = builds_ / cell.request.build.name();
    const std::string id = cell.request.life.id.uuid.text();
    const std::string uid = std::to_string(cell.uid);
    TRY(attach_vm_files(cell, scratch / "firecracker" / id / "root"));
    TRY(hand_over(cell.network.workload_tap, cell.uid));
    TRY(hand_over(cell.network.agent_tap, cell.uid));
    TRY(const Fd nothing, open_file("/dev/null", O_RDONLY));
    // Firecracker logs a SIGPIPE to the pipe that raised it, and does not survive that. So the pipe has a
    // reader even while no server runs; once it is full, output is dropped.
    TRY(const Fd console, open_file(path_of(cell.console), O_RDWR | O_NONBLOCK));
    TRY(keep_only(std::array{nothing.get(), console.get(), console.get()}));
    TRY(limit_privileges(kJailerNeeds));
    return execute({build / "jailer", "--id", id, "--exec-file", build / "firecracker", "--uid", uid, "--gid",
                    uid, "--chroot-base-dir", scratch, "--resource-limit",
                    fmt::format("no-file={}", kMostOpenFiles), "--", "--api-sock", kApiSocket},
                   {});
  }

  Result<Fd> connect(const Process& process, uid_t uid, const Network&) const override {
    TRY(const Fd name, process.find(kApiSocket, S_IFSOCK, uid));
    sockaddr_un address{.sun_family = AF_UNIX};
    path_of(name).native().copy(address.sun_path, sizeof address.sun_path - 1);
    Fd socket{::socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
    if (!socket || ::connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) < 0) {
      return errno_error("connect to Firecracker");
    }
    return socket;
  }

 private:
  Path builds_;
};

}  // namespace

std::unique_ptr<Program> make_firecracker(Path builds) {
  return std::make_unique<Firecracker>(std::move(builds));
}

}  // namespace airlock::launcher
