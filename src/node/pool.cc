#include "node/pool.h"

#include "base/log.h"

namespace airlock::node {
namespace {

// A new sandbox's first command comes at once, and should not have to share the CPU with a refill that can
// wait.
constexpr Duration kCourtesy = 100ms;

}  // namespace

void Pool::fill(PoolSize size) {
  if (size.count == 0) return;
  orders_.push_back(size);
  if (size.name.empty())
    turn(shelf_for(orders_.size() - 1, {}), Kind{.size = size.resources.value_or(kDefaultResources)});
}

Pool::Shelf& Pool::shelf_for(size_t order, const TenantId& tenant) {
  const auto [entry, is_new] = shelves_.try_emplace({order, tenant});
  entry->second.count = orders_[order].count;
  if (is_new) tasks_.spawn(tend(entry->second));
  return entry->second;
}

void Pool::follow(Kind kind, size_t weight) {
  if (!kind.release || kind.release->image.name.empty()) return;
  const Resources used = kind.size;
  for (size_t order = 0; order < orders_.size(); ++order) {
    if (orders_[order].name != kind.release->image.name) continue;
    kind.size = orders_[order].resources.value_or(used);
    Shelf& shelf = shelf_for(order, kind.release->tenant);
    if (shelf.kind == kind) {
      shelf.kind = kind;  // For its grant, which may be newer.
      shelf.misses = 0;
    } else if (shelf.misses += weight; !shelf.kind || shelf.misses >= kMissesToTurn) {
      turn(shelf, kind);
    }
  }
}

void Pool::withdraw(SnapshotId layer) {
  for (auto& [key, shelf] : shelves_) {
    if (shelf.kind && shelf.kind->release && shelf.kind->release->image.layer == layer)
      turn(shelf, std::nullopt);
  }
}

void Pool::turn(Shelf& shelf, std::optional<Kind> kind) {
  shelf.kind = std::move(kind);
  shelf.misses = 0;
  shelf.ready.clear();
  shelf.turned.notify_all();
}

// A turn cancels the refill that is under way.
Task<> Pool::tend(Shelf& shelf) {
  while (true) {
    while (!shelf.kind) co_await shelf.turned.wait();
    co_await race(shelf.turned.wait(), keep_filled(shelf));
  }
}

Task<> Pool::keep_filled(Shelf& shelf) {
  Duration back_off = 1s;
  while (const std::optional<Kind> kind = shelf.kind) {
    if (shelf.ready.size() >= shelf.count) {
      co_await shelf.taken.wait();
      if (!shelf.ready.empty()) co_await race(clock_.sleep(kCourtesy), shelf.taken.wait());
    } else if (auto made = co_await make_({.id = SandboxId::random()}, *kind)) {
      if (shelf.kind == kind) shelf.ready.push_back(*std::move(made));
      if (shelf.ready.size() == shelf.count) log::debug("the pool of {} is full", kind->digest());
      back_off = 1s;
    } else {
      log::warning("refill the warm pool: {}", made.error().message);
      // A startup must not be run for ever under one grant. The next create brings a fresh one.
      if (kind->release && shelf.kind == kind) co_return turn(shelf, std::nullopt);
      co_await clock_.sleep(std::exchange(back_off, std::min<Duration>(2 * back_off, 1min)));
    }
  }
}

std::optional<SandboxId> Pool::reserve(std::string_view digest, Resources size) {
  for (auto& [key, shelf] : shelves_) {
    if (shelf.ready.empty() || !shelf.kind || shelf.kind->digest() != digest || shelf.kind->size != size)
      continue;
    const SandboxRef ref = shelf.ready.front()->ref();
    reserved_.emplace(ref, Reserved{.kind = *shelf.kind, .instance = std::move(shelf.ready.front())});
    shelf.ready.pop_front();
    shelf.taken.notify_all();
    tasks_.spawn(expire(ref));
    return ref.id;
  }
  return std::nullopt;
}

Task<> Pool::expire(SandboxRef ref) {
  co_await clock_.sleep(kReservationLimit);
  reserved_.erase(ref);
}

std::shared_ptr<Instance> Pool::claim(SandboxRef ref, const Kind& kind) {
  auto entry = reserved_.extract(ref);
  return !entry.empty() && entry.mapped().kind == kind ? std::move(entry.mapped().instance) : nullptr;
}

Task<> Pool::close() {
  co_await tasks_.cancel_and_join();
  shelves_.clear();
  reserved_.clear();
}

}  // namespace airlock::node
