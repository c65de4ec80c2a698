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

Task<Result<Budget::Share>> FairBudget::take(SandboxId sandbox, size_t amount) {
  struct Held {
    std::shared_ptr<Budget> part;  // First, so that it outlives its share.
    Budget::Share of_part;
    Budget::Share of_whole;
  };
  std::erase_if(parts_, [](const auto& entry) { return entry.second.expired(); });
  const auto held = std::make_shared<Held>(parts_[sandbox].lock());
  if (!held->part) parts_[sandbox] = held->part = std::make_shared<Budget>(per_sandbox_);
  CO_TRY(held->of_part, co_await held->part->take(amount));
  CO_TRY(held->of_whole, co_await whole_.take(amount));
  co_return held;
}

}  // namespace airlock::api
