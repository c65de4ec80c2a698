#include "launcher/gateway.h"

#include <fcntl.h>
#include <linux/netlink.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/packet.h"
#include "base/sealed_file.h"
#include "launcher/filter.h"
#include "launcher/gateway_filter.h"
#include "launcher/interception.h"
#include "launcher/mounts.h"
#include "launcher/network.h"
#include "launcher/privileges.h"
#include "launcher/spawn.h"
#include "model/egress/descriptors.h"

namespace airlock::launcher {
namespace {

// Up to four for each connection, one for each flow of datagrams, and some for lookups.
constexpr uint64_t kMostGatewayFiles = 2300;

// Where the child has what it needs of the launcher's, until it has made the rest.
enum EarlyFd { kEarlyProgramFd = egress::kDoorOutsideFd + 1, kEarlyNetworkFd };
constexpr int kProgramFd = egress::kRoutesFd + 1;

Result<GatewaySockets> intercept(Fd network) {
  return inside(network, []() -> Result<GatewaySockets> {
    TRY(divert_to_gateway());
    return GatewaySockets::open();
  });
}

// From here on no descriptor may have an owner, which would close it.
Result<> place_descriptors(GatewaySockets sockets) {
  const int routes = ::socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK, NETLINK_ROUTE);
  if (routes < 0) return errno_error("open a routing socket");
  TRY(keep_only(std::array<int, kProgramFd + 1>{STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO,
                                                egress::kDoorInsideFd, egress::kDoorOutsideFd,
                                                sockets.streams.release(), sockets.datagrams.release(),
                                                sockets.replies.release(), routes, kEarlyProgramFd}));
  if (::fcntl(kProgramFd, F_SETFD, FD_CLOEXEC) < 0) return errno_error("hide the gateway's program");
  return {};
}

Result<> limit_resources() {
  rlimit files{};
  ::getrlimit(RLIMIT_NOFILE, &files);
  TRY(set_limit(RLIMIT_NOFILE, std::min<uint64_t>(kMostGatewayFiles, files.rlim_max)));
  return set_limit(RLIMIT_DATA, kGatewayMemory);
}

// Returns only on failure.
Result<> confine_and_exec(const GatewayProgram& program, const Leases::Lease& lease) {
  TRY(settle_into(lease.cgroup));
  TRY(GatewaySockets sockets, intercept(Fd{kEarlyNetworkFd}));
  TRY(const Path root, mount_scratch());
  TRY(enter_root(root));
  TRY(place_descriptors(std::move(sockets)));
  TRY(limit_resources());
  TRY(drop_privileges(gateway_uid(lease.uid)));
  TRY(load_filter(program.filter));
  const std::array<const char*, 2> arguments{"airlock-gateway", nullptr};
  const std::array<const char*, 1> environment{nullptr};
  ::syscall(SYS_execveat, kProgramFd, "", arguments.data(), environment.data(), AT_EMPTY_PATH);
  return errno_error("run the gateway");
}

int option_of(const Fd& socket, int name) {
  int value = -1;
  socklen_t size = sizeof value;
  ::getsockopt(socket.get(), SOL_SOCKET, name, &value, &size);
  return value;
}

}  // namespace

Result<GatewayProgram> GatewayProgram::from(std::string_view executable) {
  GatewayProgram program;
  // A process that cannot read its own program is not dumpable, and so cannot be traced.
  TRY(program.file, make_sealed_file("airlock-gateway", executable, 0111));
  TRY(program.filter, compile_gateway_filter());
  return program;
}

Result<> Gateway::start(const GatewayProgram& program, const Leases::Lease& lease, const Fd& network) {
  end();
  door_.reset();
  TRY(const Fd nothing, open_file("/dev/null", O_RDWR));
  TRY(auto door, make_socket_pair(SOCK_SEQPACKET | SOCK_NONBLOCK));
  TRY(const pid_t pid, fork_into(lease.cgroup, process_.pidfd));
  if (pid > 0) {
    door_ = std::move(door.second);
    return {};
  }
  // At once, for others wait on the closing of the launcher's descriptors.
  if (keep_only(std::array{nothing.get(), nothing.get(), nothing.get(), door.first.get(), door.second.get(),
                           program.file.get(), network.get()})) {
    const std::string reason = confine_and_exec(program, lease).error().message;
    std::ignore = send_packet(Fd{egress::kDoorInsideFd}, reason);
  }
  ::_exit(kConfinementFailed);
}

void Gateway::adopt(const Leases::Lease& lease) {
  auto found = lease.cgroup.find_member(gateway_uid(lease.uid));
  if (!found) return;
  process_.pidfd = std::move(found->pidfd);
  door_.reset(static_cast<int>(::syscall(SYS_pidfd_getfd, process_.pidfd.get(), egress::kDoorOutsideFd, 0)));
  // It may be hostile by now, and have put anything there.
  if (option_of(door_, SO_DOMAIN) != AF_UNIX || option_of(door_, SO_TYPE) != SOCK_SEQPACKET) door_.reset();
}

Result<Fd> Gateway::door() const {
  if (!door_) return fail(Code::kUnavailable, "the jail has no gateway");
  return duplicate(door_.get());
}

void Gateway::end() {
  if (process_.pidfd) process_.end();
  process_ = {};
}

}  // namespace airlock::launcher
