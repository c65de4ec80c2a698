#include "launcher/jail.h"

#include <linux/sched.h>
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
#include "launcher/mounts.h"
#include "launcher/packet.h"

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

Result<std::unique_ptr<Jail>> Jail::start(const StartRequest& request, std::vector<Fd> files,
                                          const Program& program, Leases& leases, std::vector<Fd>& ends) {
  Cell cell{.request = request, .files = std::move(files)};
  for (const Fd& file : cell.files) {
    TRY(cell.mounts.emplace_back(), detached_mount_of(file));
  }
  TRY(Leases::Lease lease, leases.take(request.id, request.resources));
  cell.uid = lease.uid;
  std::unique_ptr<Jail> jail{new Jail{program, leases, std::move(lease)}};

  ends.resize(kJailEndCount);
  TRY(std::tie(jail->requests_, ends[kRequests]), make_socket_pair(SOCK_SEQPACKET));
  TRY(std::tie(jail->ending_, ends[kEnding]), make_socket_pair(SOCK_SEQPACKET));
  TRY(Pipe console, make_pipe());
  ends[kConsole] = std::move(console.read);
  cell.console = std::move(console.write);
  TRY(cell.network, Network::create());
  TRY(std::tie(jail->control_, cell.control), cell.network.socket_pair());
  TRY(jail->spawn(cell));
  jail->network_.space = std::move(cell.network.space);
  return jail;
}

Result<> Jail::spawn(const Cell& cell) {
  TRY(const Fd cgroup, lease_.cgroup.open_for_clone());
  int pidfd = -1;
  clone_args arguments{.flags = CLONE_PIDFD | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS |
                                (cgroup ? CLONE_INTO_CGROUP : 0),
                       .pidfd = reinterpret_cast<uintptr_t>(&pidfd),
                       .exit_signal = SIGCHLD,
                       .cgroup = cgroup ? static_cast<uint64_t>(cgroup.get()) : 0};
  pid_ = static_cast<pid_t>(::syscall(SYS_clone3, &arguments, sizeof arguments));
  if (pid_ < 0) return errno_error("start the jail's process");
  if (pid_ > 0) {
    process_.reset(pidfd);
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
  Ending ending;
  if (process_) {
    kill();
    int status = 0;
    TEMP_FAILURE_RETRY(::waitpid(pid_, &status, 0));
    ending.exit_code = WIFEXITED(status) ? WEXITSTATUS(status) : 0;
    ending.signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    ending.out_of_memory = lease_.cgroup.ran_out_of_memory();
  }
  if (const auto released = leases_.release(lease_.uid); !released)
    log::error("{}", released.error().message);
  std::ignore = send_packet(ending_, encode(ending));  // The server may have stopped listening.
}

void Jail::kill() {
  requests_.reset();
  ::syscall(SYS_pidfd_send_signal, process_.get(), SIGKILL, nullptr, 0);
}

void Jail::answer_request() {
  const auto packet = receive_packet(requests_);
  if (!packet) return kill();
  const auto reply = [&]() -> Result<std::vector<Fd>> {
    std::vector<Fd> one;
    TRY(const auto request, decode<JailRequest>(packet->bytes));
    TRY(one.emplace_back(), descriptor_for(request));
    return one;
  };
  if (!send_reply(requests_, reply())) kill();
}

Result<Fd> Jail::descriptor_for(JailRequest request) {
  if (request == JailRequest::kSocket) return network_.agent_socket();
  if (request != JailRequest::kControl || !control_) return fail(Code::kInvalid, "no such request");
  return program_.connect(pid_, std::move(control_));
}

}  // namespace airlock::launcher
