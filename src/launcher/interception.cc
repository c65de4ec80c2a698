#include "launcher/interception.h"

#include <fmt/format.h>
#include <linux/filter.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <bit>
#include <cstring>

#include "launcher/nftables.h"
#include "model/egress/descriptors.h"
#include "model/links.h"

namespace airlock::launcher {
namespace {

// On all that the gateway sends inside the namespace. It takes a capability to change a socket's mark.
constexpr int kGatewayMark = 1;

// TCP from loopback is diverted too, so that a client in the namespace can stand in for the guest. Protocols
// are given by number, as their names would need /etc/protocols.
constexpr std::string_view kRules = R"(
add table ip gateway
add chain ip gateway divert {{ type filter hook prerouting priority mangle; }}
add chain ip gateway confine {{ type filter hook output priority filter; }}
flush table ip gateway
add rule ip gateway divert iifname "{agent}" accept
add rule ip gateway divert meta l4proto {tcp} tproxy to {gateway} accept
add rule ip gateway divert iifname "{workload}" meta l4proto {udp} tproxy to {gateway} accept
add rule ip gateway divert iifname "{workload}" meta l4proto {icmp} drop
add rule ip gateway confine meta mark {mark} oifname "{agent}" drop
)";

template <typename Value>
Result<> set_option(const Fd& socket, int level, int name, const Value& value) {
  if (::setsockopt(socket.get(), level, name, &value, sizeof value) < 0) {
    return errno_error("set option {} of a gateway's socket", name);
  }
  return {};
}

// It may use addresses that are not its own: those that the guest dialled.
Result<Fd> open_transparent(int type, int protocol) {
  Fd socket{::socket(AF_INET, type | SOCK_NONBLOCK | SOCK_CLOEXEC, protocol)};
  if (!socket) return errno_error("make a gateway's socket");
  TRY(set_option(socket, SOL_IP, IP_TRANSPARENT, 1));
  TRY(set_option(socket, SOL_SOCKET, SO_MARK, kGatewayMark));
  return socket;
}

Result<> bind_to_port(const Fd& socket) {
  TRY(set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1));  // The last gateway's connections may linger.
  const sockaddr_in address{.sin_family = AF_INET,
                            .sin_port = htons(egress::kGatewayPort),
                            .sin_addr = std::bit_cast<in_addr>(kWorkloadLink.host_address)};
  if (::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) < 0) {
    return errno_error("bind a gateway's socket");
  }
  return {};
}

Result<Fd> open_replies() {
  TRY(Fd socket, open_transparent(SOCK_RAW, IPPROTO_UDP));
  sock_filter keep_nothing{.code = BPF_RET | BPF_K, .k = 0};
  TRY(set_option(socket, SOL_SOCKET, SO_ATTACH_FILTER, sock_fprog{.len = 1, .filter = &keep_nothing}));
  TRY(set_option(socket, SOL_SOCKET, SO_LOCK_FILTER, 1));
  const char* const tap = kWorkloadLink.tap;
  if (::setsockopt(socket.get(), SOL_SOCKET, SO_BINDTODEVICE, tap, std::strlen(tap)) < 0) {
    return errno_error("bind a socket to the workloads' link");
  }
  return socket;
}

}  // namespace

Result<> divert_to_gateway() {
  const std::string gateway =
      fmt::format("{}:{}", fmt::join(kWorkloadLink.host_address, "."), egress::kGatewayPort);
  const auto done = run_nftables(fmt::format(
      kRules, fmt::arg("gateway", gateway), fmt::arg("mark", kGatewayMark), fmt::arg("agent", kAgentLink.tap),
      fmt::arg("workload", kWorkloadLink.tap), fmt::arg("tcp", +IPPROTO_TCP), fmt::arg("udp", +IPPROTO_UDP),
      fmt::arg("icmp", +IPPROTO_ICMP)));
  if (done) return {};
  return while_doing("divert a sandbox's traffic, for which the host's kernel needs nft_tproxy",
                     done.error());
}

Result<GatewaySockets> GatewaySockets::open() {
  GatewaySockets sockets;
  TRY(sockets.streams, open_transparent(SOCK_STREAM, 0));
  TRY(bind_to_port(sockets.streams));
  TRY(sockets.datagrams, open_transparent(SOCK_DGRAM, 0));
  TRY(set_option(sockets.datagrams, SOL_IP, IP_RECVORIGDSTADDR, 1));
  TRY(bind_to_port(sockets.datagrams));
  TRY(sockets.replies, open_replies());
  return sockets;
}

}  // namespace airlock::launcher
