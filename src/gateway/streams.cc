#include "gateway/streams.h"

#include <malloc.h>
#include <sys/socket.h>

#include "gateway/dispatch.h"
#include "gateway/sockets.h"

namespace airlock::gateway {
namespace {

constexpr int kMostInATurn = 32;

}  // namespace

Result<> Streams::set_listening(bool wanted) {
  if (wanted == is_listening_) return {};
  if ((wanted ? ::listen(socket_.get(), kMostConnections) : ::shutdown(socket_.get(), SHUT_RDWR)) < 0) {
    return errno_error("change whether the gateway listens");
  }
  is_listening_ = wanted;
  changed_.notify_all();
  return {};
}

Task<Result<>> Streams::run() {
  TaskGroup chores{context_.executor};
  chores.spawn(give_memory_back());
  while (true) {
    while (!is_listening_) co_await changed_.wait();
    CO_TRY(co_await wait_for_input(context_.clock, socket_));
    for (int count = 0; count < kMostInATurn; ++count) {
      Fd connection{::accept4(socket_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)};
      if (!connection && errno != EAGAIN && is_listening_)
        co_await context_.clock.sleep(10ms);  // Out of descriptors.
      if (!connection) break;
      sockaddr_in dialled{};
      socklen_t size = sizeof dialled;
      if (::getsockname(connection.get(), reinterpret_cast<sockaddr*>(&dialled), &size) == 0) {
        take(std::move(connection), to_endpoint(dialled));
      }
    }
  }
}

void Streams::take(Fd connection, egress::Endpoint dialled) {
  calls_.spawn(serve(std::move(connection), dialled));
}

Task<> Streams::serve(Fd connection, egress::Endpoint dialled) {
  Call call{context_, std::move(connection), dialled};
  if (calls_.size() > kMostConnections) {
    call.record({.host = dialled.address.text()},
                std::unexpected{Denial::refused("gateway: too many connections")});
    co_return;
  }
  co_await race(dispatch(call), call.until_revoked());
  ++ended_;
  changed_.notify_all();
}

// Freed memory stays the process's own unless it is handed back.
Task<> Streams::give_memory_back() {
  for (uint64_t seen = 0;; seen = ended_) {
    while (ended_ == seen) co_await changed_.wait();
    co_await context_.clock.sleep(1s);
    ::malloc_trim(0);
  }
}

}  // namespace airlock::gateway
