#include "control/templates/collector.h"

#include "base/log.h"
#include "control/templates/eviction.h"
#include "store/store.h"

namespace airlock::control {
namespace {

using store::Database;
using store::StockId;
using store::Survives;

Result<> evict_all_due(Database& db, const std::set<StockId>& pinned, uint64_t budget) {
  while (true) {
    TRY(auto stock, store::take_stock(db));
    const auto victims = choose_victims(std::move(stock), pinned, budget);
    if (victims.empty()) return {};
    for (const StockId& victim : victims) TRY(store::evict(db, victim));
  }
}

}  // namespace

Collector::Pin Collector::pin(StockId id) {
  Use& use = uses_[std::move(id)];
  Pin held = use.pin.lock();
  if (!held) held = std::make_shared<std::monostate>();
  use = {held, clock_.now()};
  return held;
}

Collector::Pin Collector::pin_layer(const TenantId& tenant, SnapshotId id) {
  return pin({StockId::Kind::kLayer, tenant, id.text()});
}

std::shared_ptr<const Release> Collector::pin_release(const TenantId& tenant, Release release) {
  struct Pinned {
    Pin itself;
    Pin layer;
    Release release;
  };
  const auto pinned = std::make_shared<Pinned>(pin({StockId::Kind::kRelease, tenant, release.digest}),
                                               pin_layer(tenant, release.layer));
  pinned->release = std::move(release);
  return {pinned, &pinned->release};
}

void Collector::collect_soon() {
  collecting_.ask(tasks_, [this] { return collect(); });
}

Task<> Collector::shut_down() {
  collect_soon();
  co_await tasks_.join();
}

// A layer that cannot be removed holds up no other, and is tried again in the next round.
Task<Result<>> Collector::collect() {
  const auto dead = co_await choose();
  Result<> outcome;
  if (!dead) outcome = Failure{dead.error()};
  for (const StoredSnapshot& layer : dead.value_or(std::vector<StoredSnapshot>{})) {
    if (auto erased = co_await erase(layer); !erased) outcome = std::move(erased);
  }
  if (!outcome) log::warning("trim the build cache: {}", outcome.error().message);
  co_return outcome;
}

// Synced, or a power cut could bring back a row whose content is gone.
Task<Result<std::vector<StoredSnapshot>>> Collector::choose() {
  const Mutex::Lock lock = co_await choosing_.lock();
  std::set<StockId> pinned;
  std::vector<std::pair<StockId, Time>> used;
  used.reserve(uses_.size());
  for (const auto& [id, use] : uses_) {
    if (!use.pin.expired()) pinned.insert(id);
    used.emplace_back(id, use.time);
  }
  std::erase_if(uses_, [](const auto& entry) { return entry.second.pin.expired(); });
  co_return co_await store_.write_even_if_full(Survives::kPowerCut,
                                               [&](Database& db) -> Result<std::vector<StoredSnapshot>> {
                                                 for (const auto& [id, time] : used)
                                                   TRY(store::record_use(db, id, time));
                                                 TRY(evict_all_due(db, pinned, budget_));
                                                 return store::deleted_layers(db);
                                               });
}

Task<Result<>> Collector::erase(StoredSnapshot layer) {
  CO_TRY(co_await node_.remove_snapshot(layer));
  co_return co_await store_.write_even_if_full(Survives::kCrash,
                                               [&](Database& db) { return store::erase_layer(db, layer); });
}

}  // namespace airlock::control
