#include "launcher/service.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/log.h"
#include "base/packet.h"
#include "launcher/fence.h"
#include "launcher/firecracker.h"
#include "launcher/jail.h"
#include "launcher/mounts.h"
#include "launcher/qemu.h"
#include "launcher/spawn.h"

namespace airlock::launcher {
namespace {

class Service {
 public:
  Service(Settings settings, Leases leases, std::vector<Leases::Kept> unadopted,
          std::unique_ptr<Program> qemu, GatewayProgram gateway, std::optional<Fence> fence)
      : settings_{std::move(settings)},
        leases_{std::move(leases)},
        unadopted_{std::move(unadopted)},
        qemu_{std::move(qemu)},
        gateway_{std::move(gateway)},
        fence_{std::move(fence)} {}

  void run(const Fd& server) {
    if (fence_) find_watchdog();
    while (step(server)) {
    }
    for (const auto& jail : jails_) jail->hear_fate();  // Kills all at once, before waiting for any.
    jails_.clear();
    if (const auto left = leases_.release_all_but_kept(); !left) log::error("{}", left.error().message);
  }

 private:
  using Reply = Result<std::vector<Fd>>;

  // Without one, nothing would stop the jails when the lease ends.
  void find_watchdog() {
    std::vector<Process> found = members_of(fence_->watchdog());
    watchdog_ = found.empty() ? Fd{} : std::move(found.front().pidfd);
    if (watchdog_) return;
    if (const auto frozen = fence_->freeze(); !frozen && frozen.error().code != Code::kNotFound) {
      log::error("{}", frozen.error().message);
    }
  }

  // Waits for something to happen, and deals with it. False once the server has gone.
  bool step(const Fd& server) {
    std::vector<pollfd> watched;
    for (const auto& jail : jails_) {
      for (const Fd* fd : {&jail->process(), &jail->fate(), &jail->requests(), &jail->gateway().process()}) {
        watched.push_back({.fd = fd->get(), .events = POLLIN});
      }
    }
    watched.push_back({.fd = watchdog_.get(), .events = POLLIN});
    watched.push_back({.fd = server.get(), .events = POLLIN});
    if (::poll(watched.data(), watched.size(), -1) < 0) return errno == EINTR;
    if (watched[4 * jails_.size()].revents != 0) find_watchdog();

    for (size_t i = 0; i < jails_.size(); ++i) {
      const auto has_news = [&](size_t which) { return watched[4 * i + which].revents != 0; };
      if (has_news(0)) {
        jails_[i].reset();
      } else if (has_news(1)) {
        jails_[i]->hear_fate();
      } else if (has_news(2)) {
        jails_[i]->answer_request();
      } else if (has_news(3)) {
        jails_[i]->gateway().end();  // It is for the server to ask for another.
      }
    }
    std::erase(jails_, nullptr);
    if (watched.back().revents == 0) return true;
    auto packet = receive_packet(server);
    if (!packet) return false;
    if (packet->fds.empty()) {
      answer_in_place(server, *packet);
      return true;
    }

    // Each request brings the socket for its own reply, so one that was abandoned confuses no other: the
    // send fails, the jail's descriptors close, and the jail is killed.
    const Fd reply_to = std::move(packet->fds.back());
    packet->fds.pop_back();
    std::ignore = send_reply(reply_to, answer(*packet));
    return true;
  }

  Reply answer(const Packet& packet) {
    TRY(const auto request, decode<Request>(packet.bytes));
    switch (request.verb) {
      case Request::Verb::kStart:
        return start(request.subject, packet.fds);
      case Request::Verb::kAdopt:
        return adopt(request.subject.life);
      case Request::Verb::kEndUnadopted:
        return end_unadopted();
      case Request::Verb::kRemoveBuild:
        return remove_build(request.subject.build);
      case Request::Verb::kFindGateway:
      case Request::Verb::kReplaceGateway:
        return gateway_door(request);
      case Request::Verb::kEndGateway:
        break;
    }
    return fail(Code::kInvalid, "no such request");
  }

  // Any other request has lost its descriptors on the way, which its sender learns as they close.
  void answer_in_place(const Fd& server, const Packet& packet) {
    const auto request = decode<Request>(packet.bytes);
    if (!request || request->verb != Request::Verb::kEndGateway) return;
    for (const auto& jail : jails_) {
      if (jail->runs(request->subject.life)) jail->end_gateway();
    }
    std::ignore = send_packet(server, encode(request->serial));
  }

  Reply start(const StartRequest& request, std::span<const Fd> files) {
    TRY(validate(request));
    if (const size_t count = count_files(request.layers); files.size() != count) {
      return fail(Code::kInvalid, "a VM needs {} files", count);
    }
    std::vector<Fd> ends;
    TRY(auto jail, Jail::start(request, files, program_of(request.build), leases_, ends));
    // A sandbox without a policy can do without. The server learns why when it asks for another.
    std::ignore = jail->start_gateway(gateway_);
    jails_.push_back(std::move(jail));
    return ends;
  }

  Reply gateway_door(const Request& request) {
    // The newest: a create that was given up may have left one of the same life, which is about to be killed.
    const auto jail = std::find_if(jails_.rbegin(), jails_.rend(),
                                   [&](const auto& each) { return each->runs(request.subject.life); });
    if (jail == jails_.rend()) return fail(Code::kNotFound, "{}", kNoSuchJail);
    if (request.verb == Request::Verb::kReplaceGateway) TRY((*jail)->replace_gateway(gateway_));
    std::vector<Fd> one(1);
    TRY(one.front(), (*jail)->gateway().door());
    return one;
  }

  Reply adopt(SandboxRef life) {
    std::vector<Fd> ends;
    const auto kept =
        std::ranges::find(unadopted_, life, [](const auto& each) { return each.occupant.life; });
    if (kept == unadopted_.end()) return ends;
    TRY(auto jail, Jail::adopt(*kept, program_of(kept->occupant.build), leases_, ends));
    jails_.push_back(std::move(jail));
    unadopted_.erase(kept);
    return ends;
  }

  Reply end_unadopted() {
    // A server that was short of descriptors never got its end of an adoption, and takes the VM for gone.
    std::erase_if(jails_, [](const auto& jail) {
      jail->hear_fate();
      const bool abandoned = jail->is_abandoned();
      if (abandoned) jail->kill();
      return abandoned;
    });
    for (; !unadopted_.empty(); unadopted_.pop_back()) TRY(leases_.release(unadopted_.back().lease.uid));
    return {};
  }

  Reply remove_build(Build build) const {
    if (std::ranges::count(settings_.current, build) > 0) return {};
    // By way of a rename, so that a crash never leaves half a build under a good name.
    const Path rubbish = settings_.builds / "rubbish";
    TRY(remove_tree(rubbish));
    TRY(rename_durably(settings_.builds / build.name(), rubbish));
    TRY(remove_tree(rubbish));
    return {};
  }

  const Program& program_of(Build build) const {
    return build.program == Build::Program::kFirecracker ? *firecracker_ : *qemu_;
  }

  Settings settings_;
  Leases leases_;
  std::vector<Leases::Kept> unadopted_;
  std::unique_ptr<Program> qemu_;
  GatewayProgram gateway_;
  std::optional<Fence> fence_;
  Fd watchdog_;
  std::unique_ptr<Program> firecracker_ = make_firecracker(settings_.builds);
  std::vector<std::unique_ptr<Jail>> jails_;
};

// A child that is frozen before it has closed our descriptors would hold the lock until it thaws, which takes
// another server, which needs the lock. So a process that does nothing else holds it until this one ends.
Result<> hide_from_children(int lock) {
  const Fd self{static_cast<int>(::syscall(SYS_pidfd_open, ::getpid(), 0))};
  const pid_t keeper = self ? ::fork() : -1;
  if (keeper < 0) return errno_error("start the keeper of the data directory's lock");
  if (keeper > 0) {
    ::close(lock);
    return {};
  }
  ::prctl(PR_SET_NAME, "airlock-lock");
  pollfd ended{.fd = 0, .events = POLLIN};
  if (keep_only(std::array{self.get(), lock})) TEMP_FAILURE_RETRY(::poll(&ended, 1, -1));
  ::_exit(0);
}

}  // namespace

Result<Connection> fork_launcher(const Settings& settings, const Fd& lock) {
  std::optional<Fence> fence;
  if (settings.is_watched) {
    TRY(fence, Fence::of(settings.holder));
  }
  TRY(CgroupParents parents, fence ? fence->parents(settings.uses_host_cgroups) : CgroupParents::find());
  Leases leases{leases_directory(), settings.holder, std::move(parents)};
  TRY(auto kept, leases.release_all_but_kept());
  TRY(auto qemu, make_qemu(settings.builds));
  TRY(GatewayProgram gateway, GatewayProgram::from(settings.gateway));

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
  enum { kServerFd = STDERR_FILENO + 1, kLockFd, kGatewayFd };
  if (!keep_only(std::array{STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, ends.second.get(), lock.get(),
                            gateway.file.release()})) {
    ::_exit(1);
  }
  gateway.file.reset(kGatewayFd);
  if (const auto hidden = fence ? hide_from_children(kLockFd) : Result<>{}; !hidden) {
    log::warning("{}", hidden.error().message);
  }
  Service{settings, std::move(leases), std::move(kept), std::move(qemu), std::move(gateway), std::move(fence)}
      .run(Fd{kServerFd});
  ::_exit(0);
}

}  // namespace airlock::launcher
