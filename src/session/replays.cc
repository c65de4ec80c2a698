#include "session/replays.h"

#include "session/shield.h"

namespace airlock::session {

Task<Result<uint64_t>> Replays::once(TenantId tenant, SandboxId sandbox,
                                     std::optional<Idempotency> idempotency, Task<Result<uint64_t>> work) {
  if (!idempotency) co_return co_await std::move(work);
  CO_TRY(validate(*idempotency));
  const std::string key = full_key(tenant, *idempotency);
  Mutex::Lock turn = co_await keys_.lock(key);

  forget_expired();
  if (const auto found = outcomes_.find(key); found != outcomes_.end()) {
    const Outcome& earlier = found->second;
    if (earlier.sandbox != sandbox || earlier.fingerprint != idempotency->fingerprint) co_return key_reused();
    co_return earlier.count;
  }
  if (held_[tenant] >= capacity_) {
    co_return fail(Code::kExhausted, "too many file calls with idempotency keys in the last minute");
  }
  const Outcome outcome{.tenant = tenant, .sandbox = sandbox, .fingerprint = idempotency->fingerprint};
  co_return co_await shield(background_, run_and_remember(key, outcome, std::move(work), std::move(turn)));
}

Task<Result<uint64_t>> Replays::run_and_remember(std::string key, Outcome outcome,
                                                 Task<Result<uint64_t>> work,
                                                 [[maybe_unused]] Mutex::Lock lock) {
  CO_TRY(outcome.count, co_await std::move(work));
  outcome.expires_at = clock_.now() + kLifetime;
  ++held_[outcome.tenant];
  by_age_.push_back(outcomes_.emplace(std::move(key), outcome).first);
  co_return outcome.count;
}

void Replays::forget_expired() {
  while (!by_age_.empty() && by_age_.front()->second.expires_at <= clock_.now()) {
    --held_[by_age_.front()->second.tenant];
    outcomes_.erase(by_age_.front());
    by_age_.pop_front();
  }
}

}  // namespace airlock::session
