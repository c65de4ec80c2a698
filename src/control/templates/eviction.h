// Which of the things that builds have left should go.
#pragma once

#include <set>
#include <vector>

#include "store/stock.h"

namespace airlock::control {

// What a note, a release or a layer counts as at least, so that the budget bounds their number too.
inline constexpr uint64_t kLeastCharge = kMiB;

// What is pinned or needed stays and counts for nothing, and so does the layer of such a release. Of the rest
// this gives what nothing leads to; or if there is none, the least recently used that are over `budget`. A
// layer comes after its releases and its descendants, which would keep its chunks alive.
//
// Evicting those may leave more to go, so ask again until there are none.
std::vector<store::StockId> choose_victims(std::vector<store::StockItem> stock,
                                           std::set<store::StockId> pinned, uint64_t budget);

}  // namespace airlock::control
