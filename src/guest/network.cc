#include "guest/network.h"

#include <fcntl.h>
#include <net/if.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/files.h"
#include "base/text.h"
#include "model/links.h"

namespace airlock::guest {
namespace {

constexpr const char* kOwnNamespace = "/proc/thread-self/ns/net";

Result<std::string> find_interface(const Mac& mac) {
  const std::string wanted = fmt::format("{:02x}:{:02x}:{:02x}:{:02x}:{:02x}:{:02x}", mac[0], mac[1], mac[2],
                                         mac[3], mac[4], mac[5]);
  TRY(const auto names, list_directory("/sys/class/net"));
  for (const std::string& name : names) {
    const auto address = read_file("/sys/class/net/" + name + "/address");
    if (address && trim(*address) == wanted) return name;
  }
  return fail(Code::kNotFound, "no network interface has the address {}", wanted);
}

Result<> rename_interface(const std::string& from, const std::string& to) {
  ifreq request{};
  from.copy(request.ifr_name, IFNAMSIZ - 1);
  to.copy(request.ifr_newname, IFNAMSIZ - 1);
  const Fd socket{::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
  if (::ioctl(socket.get(), SIOCSIFNAME, &request) < 0) return errno_error("rename {} to {}", from, to);
  return {};
}

// Gives the interface's index.
Result<int> bring_up(Netlink& netlink, const std::string& name, const Link& link) {
  // The links carry no IPv6, and its timers would wake an idle guest. A kernel may not have it at all.
  std::ignore = write_setting("/proc/sys/net/ipv6/conf/" + name + "/disable_ipv6", "1");
  TRY(const int index, netlink.index_of(name));
  TRY(netlink.add_address(index, link.guest_address, kLinkPrefixLength));
  TRY(netlink.set_up(index));
  TRY(netlink.add_permanent_neighbour(index, link.host_address, link.host_mac));
  return index;
}

Result<Fd> listen_for_host() {
  Fd socket{::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  const sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(kAgentPort)};
  const int on = 1;  // Accepted sockets inherit it.
  if (!socket || ::setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) < 0 ||
      ::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) < 0 ||
      ::listen(socket.get(), SOMAXCONN) < 0) {
    return errno_error("listen on port {}", kAgentPort);
  }
  return socket;
}

Result<Fd> set_up_agent_link(Netlink& outside) {
  TRY(const std::string name, find_interface(kAgentLink.guest_mac));
  TRY(const int index, outside.index_of(name));
  TRY(const Fd original, open_file(kOwnNamespace, O_RDONLY));
  if (::unshare(CLONE_NEWNET) < 0) return errno_error("make the agent's network namespace");

  TRY(const Fd own, open_file(kOwnNamespace, O_RDONLY));
  TRY(outside.move_to_namespace(index, own));
  TRY(Netlink inside, Netlink::open());
  TRY(Fd listener, listen_for_host());  // First, so that an early dial is never refused.
  TRY(bring_up(inside, name, kAgentLink));

  if (::setns(original.get(), CLONE_NEWNET) < 0) return errno_error("leave the agent's network namespace");
  return listener;
}

Result<> set_up_workload_link(Netlink& netlink) {
  TRY(const int loopback, netlink.index_of("lo"));
  TRY(netlink.set_up(loopback));
  TRY(const std::string name, find_interface(kWorkloadLink.guest_mac));
  if (name != "eth0") TRY(rename_interface(name, "eth0"));
  TRY(const int index, bring_up(netlink, "eth0", kWorkloadLink));
  return netlink.add_default_route(index, kWorkloadLink.host_address);
}

}  // namespace

Result<Fd> set_up_network() {
  TRY(Netlink netlink, Netlink::open());
  TRY(Fd listener, set_up_agent_link(netlink));
  TRY(set_up_workload_link(netlink));
  return listener;
}

}  // namespace airlock::guest
