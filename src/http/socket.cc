#include "http/socket.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <array>

#include "base/loop.h"
#include "base/stream.h"
#include "base/text.h"

namespace airlock::http {
namespace {

using Addresses = std::shared_ptr<const addrinfo>;

Result<Addresses> resolve(const Endpoint& endpoint, int flags = 0) {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV | flags, .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  const int error =
      ::getaddrinfo(endpoint.host.c_str(), std::to_string(endpoint.port).c_str(), &hints, &first);
  if (error != 0) return fail(Code::kUnavailable, "look up {}: {}", endpoint.host, ::gai_strerror(error));
  return Addresses{first, ::freeaddrinfo};
}

Task<Result<Addresses>> resolve_off_the_loop(Endpoint endpoint) {
  if (auto numeric = resolve(endpoint, AI_NUMERICHOST)) co_return numeric;
  Workers resolver{1};
  co_return co_await resolver.run([&] { return resolve(endpoint); });
}

Result<Fd> open_socket(const addrinfo& address) {
  Fd socket{::socket(address.ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
  const int on = 1;  // Accepted sockets inherit the option.
  if (!socket || ::setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) < 0) {
    return errno_error("open a socket");
  }
  return socket;
}

Result<Endpoint> spell(const sockaddr* address, socklen_t size) {
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  const int error = ::getnameinfo(address, size, host.data(), host.size(), port.data(), port.size(),
                                  NI_NUMERICHOST | NI_NUMERICSERV);
  if (error != 0) return fail(Code::kInternal, "spell the socket's address: {}", ::gai_strerror(error));
  return Endpoint{.host = host.data(), .port = parse_number<uint16_t>(port.data()).value_or(0)};
}

Result<Endpoint> address_of(const Fd& socket) {
  sockaddr_storage storage{};
  auto* const address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  if (::getsockname(socket.get(), address, &size) < 0) return errno_error("read the socket's address");
  return spell(address, size);
}

Result<Listener> listen_on(const addrinfo& address) {
  TRY(Fd socket, open_socket(address));
  const int on = 1;
  if (::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) < 0 ||
      ::bind(socket.get(), address.ai_addr, address.ai_addrlen) < 0 ||
      ::listen(socket.get(), SOMAXCONN) < 0) {
    if (errno == EADDRINUSE) return fail(Code::kConflict, "another program is using that port");
    if (errno == EADDRNOTAVAIL) return fail(Code::kInvalid, "that is not an address of this machine");
    return errno_error("bind");
  }
  TRY(Endpoint bound, address_of(socket));
  const bool loopback =
      bound.host.starts_with("127.") || bound.host.starts_with("::ffff:127.") || bound.host == "::1";
  return Listener{.socket = std::move(socket), .address = std::move(bound), .loopback = loopback};
}

Result<Listener> listen_on(std::string_view host_and_port) {
  TRY(const Endpoint endpoint, parse_endpoint(host_and_port));
  TRY(const Addresses addresses, resolve(endpoint));
  // Only a family that this machine lacks is passed over: with a port in use, clients would reach its owner.
  for (const addrinfo* address = addresses.get();; address = address->ai_next) {
    auto listener = listen_on(*address);
    if (listener || listener.error().code == Code::kConflict || address->ai_next == nullptr) return listener;
  }
}

Task<Result<Fd>> dial_address(const addrinfo& address, std::string_view doing) {
  CO_TRY(Fd socket, open_socket(address));
  int error = ::connect(socket.get(), address.ai_addr, address.ai_addrlen) < 0 ? errno : 0;
  if (error == EINPROGRESS) {
    CO_TRY(co_await wait_writable(socket));
    socklen_t size = sizeof error;
    if (::getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &error, &size) < 0) error = errno;
  }
  if (error != 0) co_return system_failure(error, doing);
  co_return socket;
}

}  // namespace

std::string Endpoint::text() const {
  return host.contains(':') ? fmt::format("[{}]:{}", host, port) : fmt::format("{}:{}", host, port);
}

Result<Endpoint> parse_endpoint(std::string_view text) {
  const size_t colon = text.rfind(':');
  std::string_view host = text.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  if (colon == std::string_view::npos || host.empty() || (host.contains(':') && !bracketed)) {
    return fail(Code::kInvalid, "the address must be HOST:PORT, such as 127.0.0.1:8080 or [::1]:8080");
  }
  const auto port = parse_number<uint16_t>(text.substr(colon + 1));
  if (!port) return fail(Code::kInvalid, "the port must be a number from 0 to 65535");
  return Endpoint{.host{host}, .port = *port};
}

Endpoint Listener::local_address() const {
  Endpoint local = address;
  if (local.host == "0.0.0.0") local.host = "127.0.0.1";
  if (local.host == "::") local.host = "::1";
  return local;
}

Result<Listener> listen(std::string_view host_and_port) {
  auto listener = listen_on(host_and_port);
  if (!listener) return while_doing(fmt::format("listen on {}", host_and_port), std::move(listener).error());
  return listener;
}

Task<Result<Fd>> accept_one(const Fd& listener) {
  CO_TRY(co_await wait_readable(listener));
  Fd socket{::accept4(listener.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)};
  if (!socket && errno != EAGAIN && errno != ECONNABORTED) co_return errno_error("accept a connection");
  co_return socket;
}

Task<Result<std::vector<Endpoint>>> look_up(Endpoint endpoint) {
  CO_TRY(const Addresses addresses, co_await resolve_off_the_loop(std::move(endpoint)));
  std::vector<Endpoint> found;
  for (const addrinfo* address = addresses.get(); address != nullptr; address = address->ai_next) {
    CO_TRY(found.emplace_back(), spell(address->ai_addr, address->ai_addrlen));
  }
  co_return found;
}

Task<Result<Fd>> dial(Endpoint endpoint) {
  CO_TRY(const Addresses addresses, co_await resolve_off_the_loop(endpoint));
  const std::string doing = "connect to " + endpoint.text();
  for (const addrinfo* address = addresses.get();; address = address->ai_next) {
    auto socket = co_await dial_address(*address, doing);
    if (socket || address->ai_next == nullptr) co_return socket;
  }
}

}  // namespace airlock::http
