#include "control/templates/turns.h"

namespace airlock::control {

Turns::Place Turns::join(TenantId tenant) {
  const auto place = waiters_.insert(waiters_.end(), {std::move(tenant)});
  hand_out();
  return {&*place, [this, place](const Waiter* leaving) {
            if (leaving->has_turn) ++free_;
            waiters_.erase(place);
            hand_out();
          }};
}

Task<> Turns::wait_for(const Waiter& place) {
  while (!place.has_turn) co_await handed_out_.wait();
}

// To the first of the tenant whose last turn is the longest ago. A join or a leave frees one turn at most.
void Turns::hand_out() {
  Waiter* next = nullptr;
  for (Waiter& waiter : waiters_) {
    if (!waiter.has_turn && (next == nullptr || last_turns_[waiter.tenant] < last_turns_[next->tenant]))
      next = &waiter;
  }
  if (free_ == 0 || next == nullptr) return;
  --free_;
  next->has_turn = true;
  last_turns_[next->tenant] = ++count_;
  handed_out_.notify_all();
}

}  // namespace airlock::control
