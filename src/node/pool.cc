#include "node/pool.h"

#include "base/log.h"

namespace airlock::node {
namespace {

// A new sandbox's first command comes at once, and should not have to share the CPU with a refill that can
// wait.
constexpr Duration kCourtesy = 100ms;

}  // namespace

void Pool::fill(PoolSize size) {
  const auto [shelf, is_new] = shelves_.try_emplace(size.resources);
  shelf->second.wanted = size;
  shelf->second.taken.notify_all();
  if (is_new) tasks_.spawn(keep_filled(shelf->second));
}

Task<> Pool::keep_filled(Shelf& shelf) {
  Duration back_off = 1s;
  while (true) {
    if (shelf.ready.size() >= shelf.wanted.count) {
      co_await shelf.taken.wait();
      if (!shelf.ready.empty()) co_await race(clock_.sleep(kCourtesy), shelf.taken.wait());
    } else if (auto made = co_await make_({.id = SandboxId::random()}, shelf.wanted.resources)) {
      shelf.ready.push_back(*std::move(made));
      back_off = 1s;
    } else {
      log::warning("refill the warm pool: {}", made.error().message);
      co_await clock_.sleep(std::exchange(back_off, std::min<Duration>(2 * back_off, 1min)));
    }
  }
}

std::optional<SandboxId> Pool::reserve(Resources size) {
  const auto shelf = shelves_.find(size);
  if (shelf == shelves_.end() || shelf->second.ready.empty()) return std::nullopt;
  auto& [wanted, ready, taken] = shelf->second;
  const SandboxRef ref = ready.front()->ref();
  reserved_.emplace(ref, std::move(ready.front()));
  ready.pop_front();
  taken.notify_all();
  tasks_.spawn(expire(ref));
  return ref.id;
}

Task<> Pool::expire(SandboxRef ref) {
  co_await clock_.sleep(kReservationLimit);
  reserved_.erase(ref);
}

std::shared_ptr<Instance> Pool::claim(SandboxRef ref, Resources size) {
  auto entry = reserved_.extract(ref);
  if (entry.empty() || entry.mapped()->record()->description.resources != size) return nullptr;
  return std::move(entry.mapped());
}

Task<> Pool::close() {
  co_await tasks_.cancel_and_join();
  shelves_.clear();
  reserved_.clear();
}

}  // namespace airlock::node
