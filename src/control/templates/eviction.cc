#include "control/templates/eviction.h"

#include <algorithm>
#include <tuple>

namespace airlock::control {
namespace {

using store::StockId;
using store::StockItem;

uint64_t charge_of(const StockItem& item) { return std::max(item.stored_bytes, kLeastCharge); }

bool goes_sooner(const StockItem& a, const StockItem& b) {
  return std::tie(a.used_at, a.id.kind, b.depth, a.id) < std::tie(b.used_at, b.id.kind, a.depth, b.id);
}

}  // namespace

std::vector<StockId> choose_victims(std::vector<StockItem> stock, std::set<StockId> pinned, uint64_t budget) {
  for (const StockItem& item : stock) {
    if (item.id.kind != StockId::Kind::kRelease || !(item.is_needed || pinned.contains(item.id))) continue;
    pinned.insert({item.id, {StockId::Kind::kLayer, item.id.tenant, item.layer}});
  }
  std::erase_if(stock, [&](const StockItem& item) { return pinned.contains(item.id); });
  std::ranges::sort(stock, goes_sooner);

  std::vector<StockId> victims;
  uint64_t total = 0;
  for (const StockItem& item : stock) {
    if (!item.is_reachable) victims.push_back(item.id);
    total += charge_of(item);
  }
  if (!victims.empty()) return victims;
  for (auto item = stock.begin(); total > budget; ++item) {
    victims.push_back(item->id);
    total -= charge_of(*item);
  }
  return victims;
}

}  // namespace airlock::control
