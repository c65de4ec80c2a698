#include "base/netlink.h"

#include <linux/rtnetlink.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <cstring>

namespace airlock {
namespace {

constexpr uint16_t kCreate = NLM_F_CREATE | NLM_F_REPLACE;

// Built here because the guest agent is static, and Debian has no static libmnl.
class Message {
 public:
  template <typename Body>
  Message(uint16_t type, uint16_t flags, const Body& body) {
    append(nlmsghdr{.nlmsg_type = type,
                    .nlmsg_flags = static_cast<uint16_t>(NLM_F_REQUEST | NLM_F_ACK | flags)});
    append(body);
  }

  template <typename Value>
  Message& with(uint16_t attribute, const Value& value) {
    append(rtattr{.rta_len = RTA_LENGTH(sizeof value), .rta_type = attribute});
    append(value);
    return *this;
  }

  std::string_view get() const { return bytes_; }

 private:
  template <typename Part>
  void append(const Part& part) {
    bytes_.append(reinterpret_cast<const char*>(&part), sizeof part);
    bytes_.resize(NLMSG_ALIGN(bytes_.size()));
    const auto length = static_cast<uint32_t>(bytes_.size());
    std::memcpy(&bytes_[offsetof(nlmsghdr, nlmsg_len)], &length, sizeof length);
  }

  std::string bytes_;
};

rtmsg default_route(uint8_t type, uint8_t scope) {
  return {.rtm_family = AF_INET,
          .rtm_table = RT_TABLE_MAIN,
          .rtm_protocol = RTPROT_STATIC,
          .rtm_scope = scope,
          .rtm_type = type};
}

}  // namespace

Result<Netlink> Netlink::open() {
  Fd socket{::socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE)};
  if (!socket) return errno_error("open a netlink socket");
  return Netlink{std::move(socket)};
}

Result<int> Netlink::index_of(const std::string& name) const {
  ifreq request{};
  name.copy(request.ifr_name, IFNAMSIZ - 1);
  if (::ioctl(socket_.get(), SIOCGIFINDEX, &request) < 0) return errno_error("find interface {}", name);
  return request.ifr_ifindex;
}

Result<> Netlink::set_mac(int link, Mac mac) {
  return send(Message{RTM_SETLINK, 0, ifinfomsg{.ifi_index = link}}.with(IFLA_ADDRESS, mac).get(),
              "set a MAC address");
}

Result<> Netlink::set_up(int link) {
  const ifinfomsg body{.ifi_index = link, .ifi_flags = IFF_UP, .ifi_change = IFF_UP};
  return send(Message{RTM_SETLINK, 0, body}.get(), "bring an interface up");
}

Result<> Netlink::move_to_namespace(int link, const Fd& network_namespace) {
  const ifinfomsg body{.ifi_index = link};
  return send(Message{RTM_SETLINK, 0, body}.with(IFLA_NET_NS_FD, network_namespace.get()).get(),
              "move an interface");
}

Result<> Netlink::add_address(int link, Ipv4 address, uint8_t prefix_length) {
  const ifaddrmsg body{
      .ifa_family = AF_INET, .ifa_prefixlen = prefix_length, .ifa_index = static_cast<uint32_t>(link)};
  return send(Message{RTM_NEWADDR, kCreate, body}.with(IFA_LOCAL, address).get(), "add an address");
}

Result<> Netlink::add_permanent_neighbour(int link, Ipv4 address, Mac mac) {
  const ndmsg body{.ndm_family = AF_INET, .ndm_ifindex = link, .ndm_state = NUD_PERMANENT};
  return send(Message{RTM_NEWNEIGH, kCreate, body}.with(NDA_DST, address).with(NDA_LLADDR, mac).get(),
              "add a neighbour");
}

Result<> Netlink::add_default_route(int link, Ipv4 gateway) {
  const rtmsg body = default_route(RTN_UNICAST, RT_SCOPE_UNIVERSE);
  return send(Message{RTM_NEWROUTE, kCreate, body}.with(RTA_OIF, link).with(RTA_GATEWAY, gateway).get(),
              "add the default route");
}

Result<> Netlink::add_local_default_route(int loopback) {
  const rtmsg body = default_route(RTN_LOCAL, RT_SCOPE_HOST);
  return send(Message{RTM_NEWROUTE, kCreate, body}.with(RTA_OIF, loopback).get(), "add the local route");
}

Result<> Netlink::send(std::string_view message, std::string_view doing) {
  struct {
    nlmsghdr header;
    nlmsgerr outcome;
  } reply{};
  TRY(write_all(socket_, message));
  if (::recv(socket_.get(), &reply, sizeof reply, 0) < 0) return errno_error("{}", doing);
  if (reply.outcome.error != 0) return system_failure(-reply.outcome.error, doing);
  return {};
}

}  // namespace airlock
