#pragma once

#include <memory>

#include "control/fleet.h"

namespace airlock::control {

// A build's share of the machine. It is taken all at once, and only when the first builder is needed: builds
// that held a part of it while they waited for the rest could wait for each other.
class Room {
 public:
  static constexpr Duration kPatience = 10min;

  Room(Fleet& fleet, TenantId tenant, Resources each, size_t builders)
      : fleet_{fleet}, tenant_{std::move(tenant)}, each_{each}, builders_{builders} {}

  Resources each() const { return each_; }

  // Null until it is taken. The share is given back when the last copy is dropped.
  const std::shared_ptr<const void>& share() const { return share_; }
  Task<Result<>> take();

 private:
  Fleet& fleet_;
  TenantId tenant_;
  Resources each_;
  size_t builders_;
  std::shared_ptr<const void> share_;
};

}  // namespace airlock::control
