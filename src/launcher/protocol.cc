#include "launcher/protocol.h"

namespace airlock::launcher {

Result<> validate(const StartRequest& request) {
  if (request.isolation < Isolation::kFirecracker || request.isolation > Isolation::kQemuEmulated) {
    return invalid_field("isolation", "is not a level");
  }
  if (request.start > Start::kRestore) return invalid_field("start", "is neither a boot nor a restore");
  for (const auto size : {&Resources::vcpu, &Resources::memory_mib, &Resources::disk_mib}) {
    if (request.resources.*size < kLeastResources.*size || request.resources.*size > kMostResources.*size) {
      return invalid_field("resources", "are out of range");
    }
  }
  for (const auto rate : {&RateLimits::disk_mib, &RateLimits::disk_operations, &RateLimits::network_mib}) {
    if (request.rates.*rate > kMostRates.*rate) return invalid_field("rates", "are out of range");
  }
  return {};
}

}  // namespace airlock::launcher
