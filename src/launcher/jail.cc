#include "launcher/jail.h"

#include <fcntl.h>
#include <linux/sched.h>
#include <poll.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/log.h"
#include "base/packet.h"
#include "launcher/mounts.h"

namespace airlock::launcher {
namespace {

constexpr int kConfinementFailed = 125;

// A VMM that could grow its disk could fill the host's. The least leaves the jailer room to copy Firecracker.
rlim_t largest_file(const StartRequest& request) {
  const uint32_t memory_mib = request.start == Start::kBoot ? request.resources.memory_mib : 0;
  return std::max({request.resources.disk_mib, memory_mib, 32U}) * kMiB;
}

Result<> reset_process_state(const StartRequest& request) {
  constexpr std::string_view kHostname = "jail";
  for (int number = 1; number < NSIG; ++number) std::signal(number, SIG_DFL);
  ::umask(022);
  if (::setsid() < 0) return errno_error("leave the terminal");
  if (::sethostname(kHostname.data(), kHostname.size()) < 0) return errno_error("set the host name");
  TRY(set_limit(RLIMIT_CORE, 0));  // A core would hold the guest's memory.
  return set_limit(RLIMIT_FSIZE, largest_file(request));
}

}  // namespace

Result<std::unique_ptr<Jail>> Jail::start(const StartRequest& request, std::span<const Fd> files,
                                          const Program& program, Leases& leases, std::vector<Fd>& ends) {
  Cell cell{.request = request};
  for (const Fd& file : files) {
    TRY(cell.mounts.emplace_back(), detached_mount_of(file));
  }
  TRY(Leases::Lease lease, leases.take(request.life.id, request.resources));
  cell.uid = lease.uid;
  std::unique_ptr<Jail> jail{
      new Jail{program, leases, std::move(lease), {.life = request.life, .build = request.build}}};

  TRY(jail->make_ends(ends));
  TRY(Pipe console, make_pipe());
  ends[kConsole] = std::move(console.read);
  cell.console = std::move(console.write);
  TRY(cell.network, Network::create());
  TRY(cell.listener, cell.network.listen_for_control());
  TRY(jail->spawn(cell));
  jail->network_.space = std::move(cell.network.space);
  return jail;
}

Result<std::unique_ptr<Jail>> Jail::adopt(Leases::Kept kept, const Program& program, Leases& leases,
                                          std::vector<Fd>& ends) {
  TRY(Process process, kept.lease.cgroup.find_member(kept.lease.uid));
  TRY(Fd space, process.open("ns/net", O_RDONLY));
  TRY(Fd console, process.open_console());
  std::unique_ptr<Jail> jail{new Jail{program, leases, std::move(kept.lease), kept.occupant}};
  jail->process_ = std::move(process);
  jail->network_.space = std::move(space);
  jail->kept_ = true;
  TRY(jail->make_ends(ends));
  ends[kConsole] = std::move(console);
  return jail;
}

Result<> Jail::make_ends(std::vector<Fd>& ends) {
  ends.resize(kJailEndCount);
  TRY(std::tie(requests_, ends[kRequests]), make_socket_pair(SOCK_SEQPACKET));
  TRY(std::tie(fate_, ends[kFate]), make_socket_pair(SOCK_SEQPACKET));
  return {};
}

Result<> Jail::spawn(const Cell& cell) {
  TRY(const Fd cgroup, lease_.cgroup.open_for_clone());
  int pidfd = -1;
  clone_args arguments{.flags = CLONE_PIDFD | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS |
                                (cgroup ? CLONE_INTO_CGROUP : 0),
                       .pidfd = reinterpret_cast<uintptr_t>(&pidfd),
                       .exit_signal = SIGCHLD,
                       .cgroup = cgroup ? static_cast<uint64_t>(cgroup.get()) : 0};
  const auto pid = static_cast<pid_t>(::syscall(SYS_clone3, &arguments, sizeof arguments));
  if (pid < 0) return errno_error("start the jail's process");
  if (pid > 0) {
    // Our child, and not reaped before the destructor, so the number stays its own.
    process_.pidfd.reset(pidfd);
    TRY(process_.directory, open_file(fmt::format("/proc/{}", pid), O_PATH | O_DIRECTORY));
    return {};
  }
  // The launcher has one thread, so its child may allocate.
  ::dup2(cell.console.get(), STDERR_FILENO);
  fmt::print(stderr, "airlock: {}\n", confine_and_exec(cell).error().message);
  ::_exit(kConfinementFailed);
}

Result<> Jail::confine_and_exec(const Cell& cell) const {
  TRY(lease_.cgroup.join());
  if (::unshare(CLONE_NEWCGROUP) < 0) return errno_error("make a cgroup namespace");
  if (::setns(cell.network.space.get(), CLONE_NEWNET) < 0) return errno_error("enter the network namespace");
  TRY(const Path scratch, mount_scratch());
  TRY(reset_process_state(cell.request));
  return program_.exec(cell, scratch);
}

Jail::~Jail() {
  if (kept_ && !process_.has_ended()) return;
  Ending ending;
  if (process_.pidfd) {
    process_.kill();
    pollfd ended{.fd = process_.pidfd.get(), .events = POLLIN};
    TEMP_FAILURE_RETRY(::poll(&ended, 1, -1));
    siginfo_t status{};
    ending.has_status = ::waitid(P_PIDFD, process_.pidfd.get(), &status, WEXITED) == 0;
    (status.si_code == CLD_EXITED ? ending.exit_code : ending.signal) = status.si_status;
    ending.out_of_memory = lease_.cgroup.ran_out_of_memory();
  }
  if (const auto released = leases_.release(lease_.uid); !released)
    log::error("{}", released.error().message);
  std::ignore = send_packet(fate_, encode(ending));  // The server may have stopped listening.
}

void Jail::kill() {
  kept_ = false;
  hears_fate_ = false;
  requests_.reset();
  process_.kill();
}

void Jail::hear_fate() {
  while (hears_fate_) {
    const auto packet = receive_packet(fate_);
    if (!packet && packet.error().code == Code::kExhausted) return;
    if (!packet && kept_) {
      hears_fate_ = false;
    } else if (packet && packet->bytes == encode(Fate::kKeep)) {
      kept_ = kept_ || leases_.keep(lease_.uid, occupant_).has_value();
      if (!kept_) kill();
    } else {
      kill();
    }
  }
}

void Jail::answer_request() {
  const auto packet = receive_packet(requests_);
  const auto reply = [&]() -> Result<std::vector<Fd>> {
    TRY(const auto request, decode<JailRequest>(packet->bytes));
    return descriptors_for(request);
  };
  if (!packet) return requests_.reset();
  std::ignore = send_reply(requests_, reply());  // If the socket is full, the server has answers enough.
}

Result<std::vector<Fd>> Jail::descriptors_for(JailRequest request) const {
  if (request == JailRequest::kInsides) {
    // Whoever can write the memory of a process that is still root is root.
    if (!process_.runs_as(lease_.uid)) return fail(Code::kConflict, "the VMM has not started");
    return process_.open_insides(lease_.uid);
  }
  if (request > JailRequest::kInsides) return fail(Code::kInvalid, "no such request");
  std::vector<Fd> one(1);
  TRY(one.front(), request == JailRequest::kSocket ? network_.agent_socket()
                                                   : program_.connect(process_, lease_.uid, network_));
  return one;
}

}  // namespace airlock::launcher
