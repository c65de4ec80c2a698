// The lease under which a cluster's node may run its jails: the server's side of the watchdog.
#pragma once

#include <atomic>

#include "base/clock.h"
#include "base/fd.h"

namespace airlock::launcher {

// For the unprivileged server. Any thread may call now() and holds(); the rest is for the loop's.
class Lease {
 public:
  Lease(Fd watchdog, Duration end) : watchdog_{std::move(watchdog)}, end_{end} {}

  static Duration now();  // CLOCK_BOOTTIME, which goes on while the host is suspended.

  // False at first, unless the last server's still runs.
  bool holds() const { return now() < end(); }
  Duration end() const { return end_.load(); }

  // Does not wait, and never shortens it.
  Result<> extend_to(Duration end);

  // After an extension of one that had lapsed. Fails if it has lapsed again, or after 30 s.
  Task<Result<>> wait_until_thawed(Clock& clock);

  // Ends it at the call. Returns once every jail is dead, never having run again, or fails after 30 s.
  Task<Result<>> forfeit(Clock& clock);

  // Fails if the watchdog is gone. The launcher has then frozen the jails, and only a new server thaws them.
  Result<> check_watchdog() const;

 private:
  Task<Result<>> await_answer(Result<> sent, int64_t number);

  Fd watchdog_;
  std::atomic<Duration> end_;
  Mutex hearing_;
  int64_t asked_ = 0;
  int64_t answered_ = 0;
  bool was_frozen_ = false;  // At the last answer.
};

}  // namespace airlock::launcher
