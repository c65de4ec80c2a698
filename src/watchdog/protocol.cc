#include "watchdog/protocol.h"

#include <sys/timerfd.h>

#include <algorithm>

namespace airlock::watchdog {

Result<> set_end(int timer, Duration end) {
  end = std::max(end, Duration{});
  const itimerspec setting{.it_value = {.tv_sec = end / 1s, .tv_nsec = (end % 1s).count()}};
  if (::timerfd_settime(timer, TFD_TIMER_ABSTIME, &setting, nullptr) < 0) return errno_error("set the lease");
  return {};
}

Duration time_left(int timer) {
  itimerspec setting{};
  if (::timerfd_gettime(timer, &setting) < 0) return {};
  return std::chrono::seconds{setting.it_value.tv_sec} + Duration{setting.it_value.tv_nsec};
}

}  // namespace airlock::watchdog
