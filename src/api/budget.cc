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

Task<Result<Budget::Share>> FairBudget::take_from_part(Owner owner, size_t amount) {
  struct Held {
    std::shared_ptr<Budget> part;  // First, so that it outlives its share.
    Budget::Share share;
  };
  std::erase_if(parts_, [](const auto& entry) { return entry.second.expired(); });
  const auto held = std::make_shared<Held>(parts_[owner].lock());
  if (!held->part)
    parts_[owner] = held->part = std::make_shared<Budget>(owner.second ? per_sandbox_ : per_tenant_);
  CO_TRY(held->share, co_await held->part->take(amount));
  co_return held;
}

Task<Result<Budget::Share>> FairBudget::take(std::optional<TenantId> tenant, SandboxId sandbox,
                                             size_t amount) {
  const auto held = std::make_shared<std::vector<Budget::Share>>();
  std::vector<Owner> owners{{tenant.value_or(TenantId{}), sandbox}};
  if (tenant) owners.emplace_back(*tenant, std::nullopt);
  for (const Owner& owner : owners) {
    CO_TRY(Budget::Share share, co_await take_from_part(owner, amount));
    held->push_back(std::move(share));
  }
  CO_TRY(Budget::Share share, co_await whole_.take(amount));
  held->push_back(std::move(share));
  co_return held;
}

}  // namespace airlock::api
