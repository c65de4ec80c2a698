#include "model/isolation.h"

#include <array>

namespace airlock {
namespace {

struct Level {
  Isolation level;
  std::string_view name;
  std::string_view description;
};

constexpr std::array kLevels{
    Level{Isolation::kFirecracker, "firecracker", "Firecracker on KVM"},
    Level{Isolation::kQemuKvm, "qemu-kvm", "QEMU microvm on KVM"},
    Level{Isolation::kQemuEmulated, "qemu-emulated", "QEMU microvm, emulated (for development)"},
};

}  // namespace

std::string_view name_of(Isolation level) { return kLevels.at(static_cast<size_t>(level)).name; }

std::string_view describe(Isolation level) { return kLevels.at(static_cast<size_t>(level)).description; }

std::optional<Isolation> parse_isolation(std::string_view name) {
  for (const Level& entry : kLevels) {
    if (entry.name == name) return entry.level;
  }
  return std::nullopt;
}

}  // namespace airlock
