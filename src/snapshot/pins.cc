#include "snapshot/pins.h"

namespace airlock::snapshot {

Pins::Hold::~Hold() {
  const std::scoped_lock lock{pins_.mutex_};
  for (const PackId& pack : packs_) {
    pins_.pinned_.erase(pins_.pinned_.find(pack));
    if (pins_.watched_) pins_.released_.insert(pack);
  }
}

void Pins::Hold::add(const PackId& pack) {
  const std::scoped_lock lock{pins_.mutex_};
  pins_.pinned_.insert(pack);
  packs_.push_back(pack);
}

std::vector<PackId> Pins::Hold::packs() const {
  const std::scoped_lock lock{pins_.mutex_};
  return packs_;
}

Pins::Watch::Watch(Pins& pins) : pins_{pins} {
  const std::scoped_lock lock{pins_.mutex_};
  pins_.watched_ = true;
}

Pins::Watch::~Watch() {
  const std::scoped_lock lock{pins_.mutex_};
  pins_.watched_ = false;
  pins_.released_.clear();
}

bool Pins::Watch::has_seen(const PackId& pack) const {
  const std::scoped_lock lock{pins_.mutex_};
  return pins_.pinned_.contains(pack) || pins_.released_.contains(pack);
}

}  // namespace airlock::snapshot
