#include "control/chore.h"

#include <utility>

#include "base/defer.h"

namespace airlock::control {

void Chore::ask(TaskGroup& tasks, Round round) {
  const bool was_idle = !is_under_way();
  ++asked_;
  if (was_idle) tasks.spawn(work(std::move(round)));
}

Task<Result<>> Chore::wait() {
  for (const uint64_t wanted = asked_; served_ < wanted;) co_await ended_.wait();
  co_return outcome_;
}

Task<> Chore::work(Round round) {
  const Defer give_up{[this] {
    if (!is_under_way()) return;
    outcome_ = fail(Code::kUnavailable, "the server gave up the work");
    served_ = asked_;
    ended_.notify_all();
  }};
  while (is_under_way()) {
    const uint64_t serving = asked_;
    outcome_ = co_await round();
    served_ = serving;
    ended_.notify_all();
  }
}

}  // namespace airlock::control
