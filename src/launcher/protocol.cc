#include "launcher/protocol.h"

#include <charconv>

namespace airlock::launcher {

std::string Build::name() const {
  return fmt::format("{}-{:016x}", program == Program::kFirecracker ? "firecracker" : "qemu", number);
}

std::optional<Build> Build::parse(std::string_view name) {
  Build build{.program = name.starts_with("qemu-") ? Program::kQemu : Program::kFirecracker};
  const std::string_view digits = name.substr(name.find('-') + 1);
  std::from_chars(std::to_address(digits.begin()), std::to_address(digits.end()), build.number, 16);
  return build.name() == name ? std::optional{build} : std::nullopt;
}

Result<> validate(const StartRequest& request) {
  if (request.isolation < Isolation::kFirecracker || request.isolation > Isolation::kQemuEmulated) {
    return invalid_field("isolation", "is not a level");
  }
  using enum Build::Program;
  if (request.build.program != (request.isolation == Isolation::kFirecracker ? kFirecracker : kQemu)) {
    return invalid_field("build", "is not of that level's VMM");
  }
  if (request.start > Start::kRestore) return invalid_field("start", "is neither a boot nor a restore");
  if (request.layers > Layers::kBaseAndRelease) return invalid_field("layers", "are not a choice of drives");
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
