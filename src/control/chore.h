#pragma once

#include <cstdint>
#include <functional>

#include "base/task.h"

namespace airlock::control {

// Work that brings something up to date. It is done in the background, one round at a time, so it goes on if
// whoever asked is cancelled; and all who ask during one round share the next.
class Chore {
 public:
  // Must be the same each time, and keep the Chore alive.
  using Round = std::function<Task<Result<>>()>;

  void ask(TaskGroup& tasks, Round round);
  bool is_under_way() const { return served_ < asked_; }

  // The outcome of a round that began after every ask() so far.
  Task<Result<>> wait();

 private:
  Task<> work(Round round);

  uint64_t asked_ = 0;
  uint64_t served_ = 0;
  Result<> outcome_;
  Notifier ended_;
};

}  // namespace airlock::control
