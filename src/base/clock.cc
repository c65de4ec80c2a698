#include "base/clock.h"

#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>

namespace airlock {

Time SystemClock::now() const { return std::chrono::system_clock::now(); }

Task<> SystemClock::sleep(Duration duration) {
  boost::asio::steady_timer timer{co_await boost::asio::this_coro::executor, duration};
  co_await timer.async_wait(boost::asio::use_awaitable);
}

Task<> ManualClock::sleep(Duration duration) {
  const Time end = now_ + duration;
  while (now_ < end) co_await moved_.wait();
}

void ManualClock::advance(Duration duration) {
  now_ += duration;
  moved_.notify_all();
}

Failure timed_out(std::string_view doing, Duration limit) {
  return fail(Code::kTimeout, "{}: timed out after {:g} s", doing,
              std::chrono::duration<double>{limit}.count());
}

}  // namespace airlock
