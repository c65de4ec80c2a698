#include "guest/loopback.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>

#include "base/units.h"

namespace airlock::guest {
namespace {

// A service whose backlog is full leaves a dial waiting.
constexpr timeval kDialLimit{.tv_sec = 20};

// What one direction holds at most, in the kernel: the bytes are never copied into the agent.
constexpr size_t kPipeSize = 64 * kKiB;

template <typename Value>
void set_option(const Fd& socket, int level, int name, const Value& value) {
  ::setsockopt(socket.get(), level, name, &value, sizeof value);
}

uint16_t own_port(const Fd& socket) {
  sockaddr_in6 address{};  // Both families have the port in the same place.
  socklen_t size = sizeof address;
  ::getsockname(socket.get(), reinterpret_cast<sockaddr*>(&address), &size);
  return address.sin6_port;
}

template <typename Address>
Result<Fd> dial(int family, const Address& address, uint16_t port) {
  const Failure absent = fail(Code::kNotFound, "nothing listens there");
  Fd socket{::socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  if (!socket) return errno == EAFNOSUPPORT ? absent : errno_error("make a socket");
  set_option(socket, SOL_SOCKET, SO_SNDTIMEO, kDialLimit);
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  set_option(socket, SOL_SOCKET, SO_LINGER, linger{.l_onoff = 1});
  if (::connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) < 0) {
    return errno == EINPROGRESS ? fail(Code::kTimeout, "the service does not accept connections") : absent;
  }
  if (own_port(socket) == port) return absent;  // Given the very port that it dials, it reaches itself.
  return socket;
}

// One direction.
struct Flow {
  bool wants_input() const { return !ended && held == 0; }
  bool has_output() const { return !ended && held > 0; }

  // Does all that can be done without waiting, for one piece. False if nothing could.
  bool advance() {
    if (ended) return false;
    const bool reading = held == 0;
    const ssize_t count =
        ::splice(reading ? from.get() : pipe.read.get(), nullptr, reading ? pipe.write.get() : to.get(),
                 nullptr, kPipeSize, SPLICE_F_NONBLOCK);
    if (count < 0 && errno == EAGAIN) return false;
    if (count > 0) held = reading ? count : held - count;
    ended = count <= 0;
    error = count < 0 ? errno : 0;
    if (count == 0 && may_finish) ::shutdown(to.get(), SHUT_WR);
    return true;
  }

  const Fd& from;
  const Fd& to;
  Pipe pipe;
  size_t held = 0;
  bool ended = false;
  int error = 0;
  bool may_finish = true;
};

pollfd wait_on(const Fd& socket, const Flow& leaving, const Flow& arriving) {
  const int events = (leaving.wants_input() ? POLLIN : 0) | (arriving.has_output() ? POLLOUT : 0);
  return {.fd = events != 0 ? socket.get() : -1, .events = static_cast<short>(events)};
}

// A reset throws away what has not been sent.
void wait_until_sent(const Fd& socket) {
  set_option(socket, IPPROTO_TCP, TCP_NOTSENT_LOWAT, 1);
  pollfd sent{.fd = socket.get(), .events = POLLOUT};
  ::poll(&sent, 1, -1);
}

// Whether both directions came to a proper end.
Result<bool> pass_bytes(const Fd& host, const Fd& service) {
  Flow in{.from = host, .to = service};
  Flow out{.from = service, .to = host};
  TRY(in.pipe, make_pipe());
  TRY(out.pipe, make_pipe());
  for (const Fd* socket : {&host, &service}) ::fcntl(socket->get(), F_SETFL, O_NONBLOCK);

  // A service that takes no more is still heard out, as it may have said why.
  while (out.error == 0 && !(in.ended && out.ended)) {
    const bool moved_in = in.advance();
    out.may_finish = in.error != ECONNRESET;  // Only one call hears of a reset. To the next it is an end.
    if (out.advance() || moved_in) continue;
    std::array waits{wait_on(host, in, out), wait_on(service, out, in)};
    if (!out.ended) waits[0].fd = host.get();  // To hear of its loss.
    ::poll(waits.data(), waits.size(), -1);
    if (!out.ended && (waits[0].revents & POLLHUP) != 0) return false;
  }
  return in.error == 0 && out.error == 0;
}

}  // namespace

Result<Fd> dial_loopback(uint32_t port) {
  if (port == 0 || port > UINT16_MAX) return fail(Code::kInvalid, "{} is not a port", port);
  const uint16_t wanted = htons(static_cast<uint16_t>(port));
  auto socket = dial(
      AF_INET, sockaddr_in{.sin_family = AF_INET, .sin_port = wanted, .sin_addr = {htonl(INADDR_LOOPBACK)}},
      wanted);
  if (socket || socket.error().code != Code::kNotFound) return socket;
  return dial(AF_INET6,
              sockaddr_in6{.sin6_family = AF_INET6, .sin6_port = wanted, .sin6_addr = in6addr_loopback},
              wanted);
}

void relay(const Fd& host, const Fd& service) {
  std::array<char, 1> go_ahead{};
  if (read_some(host, go_ahead).value_or(0) == 0) return;
  if (pass_bytes(host, service).value_or(false)) return set_option(service, SOL_SOCKET, SO_LINGER, linger{});
  wait_until_sent(host);
  set_option(host, SOL_SOCKET, SO_LINGER, linger{.l_onoff = 1});
}

}  // namespace airlock::guest
