#include "launcher/network.h"

#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cstdlib>
#include <cstring>

#include "base/files.h"
#include "model/links.h"

namespace airlock::launcher {
namespace {

Result<Fd> make_tcp_socket() {
  Fd socket{::socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
  if (!socket) return errno_error("make a socket");
  return socket;
}

// `use` is bind or connect.
Result<Fd> make_control_socket(int (*use)(int, const sockaddr*, socklen_t)) {
  constexpr sockaddr_un kName{.sun_family = AF_UNIX, .sun_path = "\0control"};
  Fd socket{::socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
  if (!socket || use(socket.get(), reinterpret_cast<const sockaddr*>(&kName), sizeof kName) < 0) {
    return errno_error("make the VMM's control socket");
  }
  return socket;
}

// A new namespace copies some of the host's settings, forwarding among them.
Result<> reset_settings() {
  const Path settings = "/proc/sys/net";
  TRY(write_setting(settings / "ipv4/ip_forward", "0"));
  TRY(write_setting(settings / "ipv4/conf/default/forwarding", "0"));
  // Nothing sent on the workloads' link may pass for the agent.
  TRY(write_setting(settings / "ipv4/conf/all/rp_filter", "1"));
  TRY(write_setting(settings / "ipv4/conf/default/rp_filter", "1"));
  // Every address is local here, and an answer would look as if it came from outside.
  TRY(write_setting(settings / "ipv4/icmp_echo_ignore_all", "1"));
  if (file_exists(settings / "ipv6")) TRY(write_setting(settings / "ipv6/conf/all/disable_ipv6", "1"));
  return {};
}

Result<Fd> add_tap(Netlink& netlink, const Link& link) {
  TRY(Fd tap, open_file("/dev/net/tun", O_RDWR));
  ifreq request{};
  std::strncpy(request.ifr_name, link.tap, IFNAMSIZ - 1);
  request.ifr_flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR;
  if (::ioctl(tap.get(), TUNSETIFF, &request) < 0) return errno_error("make tap {}", link.tap);
  // It goes with the namespace, in the background. To close the last descriptor of any other tap takes 30 ms,
  // which a VMM's end would wait for. And Firecracker opens its taps by name, once ours are closed.
  if (::ioctl(tap.get(), TUNSETPERSIST, 1) < 0) return errno_error("keep tap {}", link.tap);

  TRY(const int index, netlink.index_of(link.tap));
  TRY(netlink.set_mac(index, link.host_mac));
  TRY(netlink.add_address(index, link.host_address, kLinkPrefixLength));
  TRY(netlink.set_up(index));
  // Without this, the first packet after a restore waits a second for ARP.
  TRY(netlink.add_permanent_neighbour(index, link.guest_address, link.guest_mac));
  return tap;
}

}  // namespace

Result<Fd> current_namespace() { return open_file("/proc/thread-self/ns/net", O_RDONLY); }

Result<> enter_namespace(const Fd& space) {
  if (::setns(space.get(), CLONE_NEWNET) < 0) return errno_error("enter a jail's network namespace");
  return {};
}

void return_to(const Fd& home) {
  // Going on in a jail's namespace would put the next jail's sockets there.
  if (!enter_namespace(home)) std::abort();
}

Result<Network> Network::create() {
  TRY(const Fd home, current_namespace());
  if (::unshare(CLONE_NEWNET) < 0) return errno_error("make a network namespace");
  const Defer go_back{[&] { return_to(home); }};

  Network network;
  TRY(network.space, current_namespace());
  TRY(reset_settings());
  TRY(Netlink netlink, Netlink::open());
  TRY(const int loopback, netlink.index_of("lo"));
  TRY(netlink.set_up(loopback));
  // Every address that a guest dials ends here, so it is refused at once instead of timing out.
  TRY(netlink.add_local_default_route(loopback));
  TRY(network.workload_tap, add_tap(netlink, kWorkloadLink));
  TRY(network.agent_tap, add_tap(netlink, kAgentLink));
  return network;
}

Result<Fd> Network::tcp_socket() const { return inside(space, make_tcp_socket); }

Result<> Network::give_up_on_guest() const {
  if (!space) return {};
  return inside(space, [] { return write_setting("/proc/sys/net/ipv4/tcp_orphan_retries", "1"); });
}

Result<Fd> Network::listen_for_control() const {
  TRY(Fd socket, inside(space, [] { return make_control_socket(::bind); }));
  if (::listen(socket.get(), 1) < 0) return errno_error("listen for control connections");
  return socket;
}

Result<Fd> Network::connect_to_control() const {
  return inside(space, [] { return make_control_socket(::connect); });
}

}  // namespace airlock::launcher
