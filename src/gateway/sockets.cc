#include "gateway/sockets.h"

#include <linux/rtnetlink.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <bit>
#include <cstring>

#include "base/stream.h"

namespace airlock::gateway {
namespace {

Result<Fd> begin_connect(const egress::Endpoint& to, int type) {
  const auto v4 = to.address.v4();
  Fd socket{::socket(v4 ? AF_INET : AF_INET6, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
  const auto connect = [&](const auto& address) {
    return ::connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 ||
           errno == EINPROGRESS;
  };
  const sockaddr_in6 v6{.sin6_family = AF_INET6,
                        .sin6_port = htons(to.port),
                        .sin6_addr = std::bit_cast<in6_addr>(to.address.bytes)};
  if (socket && (v4 ? connect(to_sockaddr(*v4, to.port)) : connect(v6))) return socket;
  return errno_error("connect");
}

// So that an origin that has vanished does not hold a place for ever.
void keep_alive(const Fd& socket) {
  const int on = 1;
  const int idle_seconds = 60;
  ::setsockopt(socket.get(), SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
  ::setsockopt(socket.get(), IPPROTO_TCP, TCP_KEEPIDLE, &idle_seconds, sizeof idle_seconds);
}

}  // namespace

sockaddr_in to_sockaddr(Ipv4 address, uint16_t port) {
  return {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = std::bit_cast<in_addr>(address)};
}

egress::Endpoint to_endpoint(const sockaddr_in& address) {
  return {.address = egress::Address::from(std::bit_cast<Ipv4>(address.sin_addr)),
          .port = ntohs(address.sin_port)};
}

Result<Fd> connect_udp(const egress::Endpoint& to) { return begin_connect(to, SOCK_DGRAM); }

Task<Result<>> wait_for_input(Clock& clock, const Fd& socket) {
  while (true) {
    auto ready = co_await wait_readable(socket);
    if (ready || ready.error().code != Code::kExhausted) co_return ready;
    co_await clock.sleep(10ms);
  }
}

Task<Result<Fd>> connect_tcp(egress::Endpoint to) {
  CO_TRY(Fd socket, begin_connect(to, SOCK_STREAM));
  CO_TRY(co_await wait_writable(socket));
  int error = 0;
  socklen_t size = sizeof error;
  if (::getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &error, &size) < 0) error = errno;
  if (error != 0) co_return system_failure(error, "connect");
  keep_alive(socket);
  co_return socket;
}

bool is_hosts_own(const Fd& routes, const egress::Address& address) {
  struct {
    nlmsghdr header;
    rtmsg route;
    rtattr attribute;
    std::array<uint8_t, 16> destination;
  } question{};
  const size_t width = address.v4() ? 4 : 16;
  const size_t size = sizeof question - (16 - width);
  question.header = {
      .nlmsg_len = static_cast<uint32_t>(size), .nlmsg_type = RTM_GETROUTE, .nlmsg_flags = NLM_F_REQUEST};
  question.route = {.rtm_family = static_cast<uint8_t>(address.v4() ? AF_INET : AF_INET6),
                    .rtm_dst_len = static_cast<uint8_t>(8 * width)};
  question.attribute = {.rta_len = static_cast<uint16_t>(RTA_LENGTH(width)), .rta_type = RTA_DST};
  std::memcpy(question.destination.data(), &address.bytes[16 - width], width);

  // The kernel has answered by the time that the question is sent. The rest of its answer is cut off.
  struct {
    nlmsghdr header;
    union {
      rtmsg route;
      int error;
    };
  } answer{};
  if (::send(routes.get(), &question, size, MSG_DONTWAIT) < 0 ||
      ::recv(routes.get(), &answer, sizeof answer, MSG_DONTWAIT) != sizeof answer) {
    return true;
  }
  if (answer.header.nlmsg_type == RTM_NEWROUTE) return answer.route.rtm_type != RTN_UNICAST;
  return answer.error != -ENETUNREACH && answer.error != -EHOSTUNREACH;
}

}  // namespace airlock::gateway
