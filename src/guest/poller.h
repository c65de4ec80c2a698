// Calls a function whenever its descriptor has an event.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <mutex>

#include "base/fd.h"

namespace airlock::guest {

// Guarded by the mutex whose lock run_once is given.
class Poller {
 public:
  static Result<Poller> open();

  // `handler` may now and then be called for nothing. Forget a descriptor before closing it.
  Result<> watch(const Fd& fd, uint32_t events, std::function<void()> handler);
  void forget(const Fd& fd);

  // Unlocks while it waits.
  Result<> run_once(std::unique_lock<std::mutex>& lock);

 private:
  explicit Poller(Fd epoll) : epoll_{std::move(epoll)} {}

  Fd epoll_;
  std::map<int, std::function<void()>> handlers_;
};

}  // namespace airlock::guest
