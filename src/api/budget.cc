#include "api/budget.h"

namespace airlock::api {

std::optional<Budget::Share> Budget::try_take(size_t amount) {
  if (amount > left_) return std::nullopt;
  left_ -= amount;
  return Share{this, [this, amount](void*) {
                 left_ += amount;
                 returned_.notify_all();
               }};
}

Task<Result<Budget::Share>> Budget::take(size_t amount) {
  const Mutex::Lock turn = co_await turns_.lock();
  while (amount > left_) co_await returned_.wait();
  co_return *try_take(amount);
}

}  // namespace airlock::api
