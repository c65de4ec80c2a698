// Time as a dependency, so that tests can move it.
#pragma once

#include <string>

#include "base/task.h"
#include "base/units.h"

namespace airlock {

class Clock {
 public:
  virtual ~Clock() = default;
  virtual Time now() const = 0;
  virtual Task<> sleep(Duration duration) = 0;
};

class SystemClock final : public Clock {
 public:
  Time now() const override;
  Task<> sleep(Duration duration) override;
};

// Stands still until it is told to move.
class ManualClock final : public Clock {
 public:
  Time now() const override { return now_; }
  Task<> sleep(Duration duration) override;
  void advance(Duration duration);

 private:
  Time now_{std::chrono::sys_days{std::chrono::January / 1 / 2030}};
  Notifier moved_;
};

Failure timed_out(std::string_view doing, Duration limit);

// Cancels `task` after `limit`, and then gives a kTimeout error that names `doing`.
template <typename T>
Task<Result<T>> with_deadline(Clock& clock, Duration limit, std::string doing, Task<Result<T>> task) {
  std::optional<Result<T>> outcome;
  co_await race(store_in(outcome, std::move(task)), clock.sleep(limit));
  if (!outcome) co_return timed_out(doing, limit);
  co_return *std::move(outcome);
}

}  // namespace airlock
