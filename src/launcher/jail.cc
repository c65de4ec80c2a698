#include "launcher/jail.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/log.h"
#include "base/packet.h"
#include "launcher/mounts.h"
#include "launcher/spawn.h"

namespace airlock::launcher {
namespace {

// A VMM that could grow its disk could fill the host's. The least leaves the jailer room to copy Firecracker.
rlim_t largest_file(const StartRequest& request) {
  const uint32_t memory_mib = request.start == Start::kBoot ? request.resources.memory_mib : 0;
  return std::max({request.resources.disk_mib, memory_mib, 32U}) * kMiB;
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
  // A gateway that was frozen before it could drop its privileges. No launcher is left that knows of it.
  if (const auto unborn = jail->lease_.cgroup.find_member(0)) unborn->end();
  jail->gateway_.adopt(jail->lease_);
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
  TRY(const pid_t pid, fork_into(lease_.cgroup, process_.pidfd));
  if (pid > 0) {
    // Our child, and not reaped before the destructor, so the number stays its own.
    TRY(process_.directory, open_file(fmt::format("/proc/{}", pid), O_PATH | O_DIRECTORY));
    return {};
  }
  ::dup2(cell.console.get(), STDERR_FILENO);
  fmt::print(stderr, "airlock: {}\n", confine_and_exec(cell).error().message);
  ::_exit(kConfinementFailed);
}

Result<> Jail::confine_and_exec(const Cell& cell) const {
  TRY(settle_into(lease_.cgroup));
  TRY(enter_namespace(cell.network.space));
  TRY(const Path scratch, mount_scratch());
  TRY(set_limit(RLIMIT_FSIZE, largest_file(cell.request)));
  return program_.exec(cell, scratch);
}

Result<> Jail::replace_gateway(const GatewayProgram& program) {
  end_gateway();
  return start_gateway(program);
}

void Jail::end_gateway() {
  gateway_.end();
  gateway_.adopt(lease_);  // One that the adoption missed would go on with its old policy.
  gateway_.end();
}

Jail::~Jail() {
  if (kept_ && !process_.has_ended()) return;
  Ending ending;
  if (const auto told = network_.give_up_on_guest(); !told) log::warning("{}", told.error().message);
  gateway_.kill();
  if (process_.pidfd) {
    if (const auto status = process_.end()) {
      ending.has_status = true;
      (status->si_code == CLD_EXITED ? ending.exit_code : ending.signal) = status->si_status;
    }
    ending.out_of_memory = lease_.cgroup.ran_out_of_memory();
  }
  gateway_.end();
  if (const auto released = leases_.release(lease_.uid); !released)
    log::error("{}", released.error().message);
  std::ignore = send_packet(fate_, encode(ending));  // The server may have stopped listening.
}

void Jail::kill() {
  kept_ = false;
  hears_fate_ = false;
  killed_ = true;
  requests_.reset();
  process_.kill();
  gateway_.kill();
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
  TRY(one.front(), request == JailRequest::kSocket ? network_.tcp_socket()
                                                   : program_.connect(process_, lease_.uid, network_));
  return one;
}

}  // namespace airlock::launcher
