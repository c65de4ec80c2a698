#include "vmm/guest_links.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <bit>
#include <cstring>

#include "base/defer.h"
#include "model/port.h"

namespace airlock::vmm {
namespace {

constexpr std::string_view kConnecting = "connect to the guest";

Failure vm_ended() { return fail(Code::kUnavailable, "the VM has ended"); }

// In a jail that an earlier release made, a tap goes with its VMM, a moment before the VMM's end is known.
Failure link_failure(int number, std::string_view doing) {
  return number == ENODEV || number == ENETDOWN ? vm_ended() : system_failure(number, doing);
}

// The guest's answers find this socket before the gateway's, and nothing else of the guest's can: it does not
// listen.
Result<> start_connecting(const Fd& socket, const Link& link, uint16_t port) {
  // Closing resets: the guest hears of it at once, and no lingering socket keeps the namespace alive.
  constexpr linger kReset{.l_onoff = 1, .l_linger = 0};
  constexpr int kOn = 1;
  if (::setsockopt(socket.get(), SOL_SOCKET, SO_BINDTODEVICE, link.tap, std::strlen(link.tap)) < 0 ||
      ::setsockopt(socket.get(), SOL_SOCKET, SO_LINGER, &kReset, sizeof kReset) < 0 ||
      ::setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &kOn, sizeof kOn) < 0) {
    return link_failure(errno, "set up a connection to the guest");
  }
  const sockaddr_in guest{
      .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = std::bit_cast<in_addr>(link.guest_address)};
  if (::connect(socket.get(), reinterpret_cast<const sockaddr*>(&guest), sizeof guest) < 0 &&
      errno != EINPROGRESS) {
    return link_failure(errno, kConnecting);
  }
  return {};
}

}  // namespace

class GuestLinks::Connection final : public Duplex {
 public:
  Connection(std::shared_ptr<GuestLinks> links, const Executor& executor, Fd socket)
      : links_{std::move(links)}, socket_{socket.get()}, stream_{make_duplex(executor, std::move(socket))} {}
  ~Connection() override { links_->sockets_.erase(socket_); }

  Task<Result<size_t>> read_some(std::span<char> buffer) override {
    auto count = co_await stream_->read_some(buffer);
    if (links_->cut_ && count.value_or(0) == 0) co_return vm_ended();
    co_return count;
  }

  Task<Result<>> write(std::string_view data) override { return stream_->write(data); }
  Task<Result<>> finish() override { return stream_->finish(); }

 private:
  std::shared_ptr<GuestLinks> links_;
  int socket_;
  std::unique_ptr<Duplex> stream_;
};

Task<Result<std::unique_ptr<Duplex>>> GuestLinks::connect(Fd socket, Link link, uint16_t port) {
  if (cut_) co_return vm_ended();
  const Executor executor = co_await boost::asio::this_coro::executor;
  const auto self = shared_from_this();
  CO_TRY(start_connecting(socket, link, port));
  sockets_.insert(socket.get());
  Defer forget{[&] { sockets_.erase(socket.get()); }};
  CO_TRY(co_await wait_writable(socket));
  if (cut_) co_return vm_ended();

  int error = 0;
  socklen_t size = sizeof error;
  ::getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &error, &size);
  if (error == ECONNREFUSED) co_return port_not_open(port);
  if (error != 0) co_return link_failure(error, kConnecting);
  forget.dismiss();
  co_return std::make_unique<Connection>(self, executor, std::move(socket));
}

void GuestLinks::cut() {
  cut_ = true;
  for (const int socket : sockets_) ::shutdown(socket, SHUT_RDWR);
}

}  // namespace airlock::vmm
