#include "launcher/service.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

#include "base/log.h"
#include "launcher/firecracker.h"
#include "launcher/jail.h"
#include "launcher/mounts.h"
#include "launcher/packet.h"
#include "launcher/qemu.h"

namespace airlock::launcher {
namespace {

struct Programs {
  std::unique_ptr<Program> firecracker;
  std::unique_ptr<Program> qemu;
};

class Service {
 public:
  Service(Leases leases, Programs programs) : leases_{std::move(leases)}, programs_{std::move(programs)} {}

  void run(const Fd& server) {
    while (step(server)) {
    }
    for (const auto& jail : jails_) jail->kill();
    jails_.clear();
    if (const auto released = leases_.release_all(); !released) log::error("{}", released.error().message);
  }

 private:
  // Waits for something to happen, and deals with it. False once the server has gone.
  bool step(const Fd& server) {
    std::vector<pollfd> watched;
    for (const auto& jail : jails_) {
      watched.push_back({.fd = jail->process().get(), .events = POLLIN});
      watched.push_back({.fd = jail->requests().get(), .events = POLLIN});
    }
    watched.push_back({.fd = server.get(), .events = POLLIN});
    if (::poll(watched.data(), watched.size(), -1) < 0) return errno == EINTR;

    for (size_t i = 0; i < jails_.size(); ++i) {
      if (watched[2 * i].revents != 0) {
        jails_[i].reset();
      } else if (watched[2 * i + 1].revents != 0) {
        jails_[i]->answer_request();
      }
    }
    std::erase(jails_, nullptr);
    if (watched.back().revents == 0) return true;
    auto packet = receive_packet(server);
    if (!packet) return false;
    if (packet->fds.empty()) return true;

    // Each request brings the socket for its own reply, so one that was abandoned confuses no other: the
    // send fails, the jail's descriptors close, and the jail is killed.
    const Fd reply_to = std::move(packet->fds.back());
    packet->fds.pop_back();
    std::ignore = send_reply(reply_to, start(*std::move(packet)));
    return true;
  }

  Result<std::vector<Fd>> start(Packet packet) {
    TRY(const auto request, decode<StartRequest>(packet.bytes));
    TRY(validate(request));
    if (packet.fds.size() != kVmFileCount) return fail(Code::kInvalid, "a VM needs {} files", +kVmFileCount);
    const auto& program =
        request.isolation == Isolation::kFirecracker ? programs_.firecracker : programs_.qemu;
    if (program == nullptr) return fail(Code::kUnsupported, "that VMM is not installed");
    std::vector<Fd> ends;
    TRY(auto jail, Jail::start(request, std::move(packet.fds), *program, leases_, ends));
    jails_.push_back(std::move(jail));
    return ends;
  }

  Leases leases_;
  Programs programs_;
  std::vector<std::unique_ptr<Jail>> jails_;
};

}  // namespace

Result<Connection> fork_launcher(const Settings& settings, const Fd& lock) {
  TRY(CgroupParents parents, CgroupParents::find());
  TRY(make_directory(kRuntimeDirectory, 0755));
  Leases leases{Path{kRuntimeDirectory} / "leases", settings.holder, std::move(parents)};
  TRY(leases.release_all());
  Programs programs;
  if (settings.firecracker) programs.firecracker = make_firecracker(*settings.firecracker);
  if (settings.qemu) {
    TRY(programs.qemu, make_qemu(*settings.qemu));
  }

  TRY(auto ends, make_socket_pair(SOCK_SEQPACKET));
  const pid_t child = ::fork();
  if (child < 0) return errno_error("start the launcher");
  if (child > 0) {
    return Connection{.socket = std::move(ends.first),
                      .process = Fd{static_cast<int>(::syscall(SYS_pidfd_open, child, 0))}};
  }

  // A signal for the whole group or service is the server's to act on: it still needs its jails to stop well.
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE}) std::signal(number, SIG_IGN);
  ::setsid();
  ::prctl(PR_SET_NAME, "airlock-launch");
  if (!keep_only(std::array{STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, ends.second.get(), lock.get()}))
    ::_exit(1);
  Service{std::move(leases), std::move(programs)}.run(Fd{STDERR_FILENO + 1});
  ::_exit(0);
}

}  // namespace airlock::launcher
