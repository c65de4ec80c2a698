#include "guest/poller.h"

#include <sys/epoll.h>
#include <unistd.h>

#include <array>

namespace airlock::guest {

Result<Poller> Poller::open() {
  Fd epoll{::epoll_create1(EPOLL_CLOEXEC)};
  if (!epoll) return errno_error("make an epoll instance");
  return Poller{std::move(epoll)};
}

Result<> Poller::watch(const Fd& fd, uint32_t events, std::function<void()> handler) {
  if (handlers_.contains(fd.get())) return {};
  epoll_event event{.events = events, .data = {.fd = fd.get()}};
  if (::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd.get(), &event) < 0)
    return errno_error("watch a descriptor");
  handlers_.emplace(fd.get(), std::move(handler));
  return {};
}

void Poller::forget(const Fd& fd) {
  if (const auto entry = handlers_.extract(fd.get()))
    ::epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, fd.get(), nullptr);
}

Result<> Poller::run_once(std::unique_lock<std::mutex>& lock) {
  std::array<epoll_event, 16> events{};
  lock.unlock();
  const auto count = TEMP_FAILURE_RETRY(::epoll_wait(epoll_.get(), events.data(), events.size(), -1));
  lock.lock();
  if (count < 0) return errno_error("wait for events");
  for (const epoll_event& event : std::span{events}.first(count)) {
    const auto entry = handlers_.find(int{event.data.fd});
    if (entry == handlers_.end()) continue;
    const std::function<void()> handler = entry->second;  // It may forget itself.
    handler();
  }
  return {};
}

}  // namespace airlock::guest
