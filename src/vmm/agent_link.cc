#include "vmm/agent_link.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <bit>

#include "base/defer.h"
#include "model/links.h"

namespace airlock::vmm {
namespace {

Failure vm_ended() { return fail(Code::kUnavailable, "the VM has ended"); }

Result<> start_connecting(const Fd& socket) {
  // Closing resets: the agent hears of it at once, and no lingering socket keeps the namespace alive.
  constexpr linger kReset{.l_onoff = 1, .l_linger = 0};
  constexpr int kOn = 1;
  if (::setsockopt(socket.get(), SOL_SOCKET, SO_LINGER, &kReset, sizeof kReset) < 0 ||
      ::setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &kOn, sizeof kOn) < 0) {
    return errno_error("set up a connection to the agent");
  }
  const sockaddr_in agent{.sin_family = AF_INET,
                          .sin_port = htons(kAgentPort),
                          .sin_addr = std::bit_cast<in_addr>(kAgentLink.guest_address)};
  if (::connect(socket.get(), reinterpret_cast<const sockaddr*>(&agent), sizeof agent) < 0 &&
      errno != EINPROGRESS) {
    return errno_error("connect to the agent");
  }
  return {};
}

}  // namespace

class AgentLink::Connection final : public Stream {
 public:
  Connection(std::shared_ptr<AgentLink> link, const Executor& executor, Fd socket)
      : link_{std::move(link)}, socket_{socket.get()}, stream_{make_stream(executor, std::move(socket))} {}
  ~Connection() override { link_->sockets_.erase(socket_); }

  Task<Result<size_t>> read_some(std::span<char> buffer) override {
    auto count = co_await stream_->read_some(buffer);
    if (link_->cut_ && count.value_or(0) == 0) co_return vm_ended();
    co_return count;
  }

  Task<Result<>> write(std::string_view data) override { return stream_->write(data); }

 private:
  std::shared_ptr<AgentLink> link_;
  int socket_;
  std::unique_ptr<Stream> stream_;
};

Task<Result<std::unique_ptr<Stream>>> AgentLink::connect(Fd socket) {
  if (cut_) co_return vm_ended();
  const Executor executor = co_await boost::asio::this_coro::executor;
  const auto self = shared_from_this();
  CO_TRY(start_connecting(socket));
  sockets_.insert(socket.get());
  Defer forget{[&] { sockets_.erase(socket.get()); }};
  CO_TRY(co_await wait_writable(socket));
  if (cut_) co_return vm_ended();

  int error = 0;
  socklen_t size = sizeof error;
  ::getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &error, &size);
  if (error != 0) co_return system_failure(error, "connect to the agent");
  forget.dismiss();
  co_return std::make_unique<Connection>(self, executor, std::move(socket));
}

void AgentLink::cut() {
  cut_ = true;
  for (const int socket : sockets_) ::shutdown(socket, SHUT_RDWR);
}

}  // namespace airlock::vmm
