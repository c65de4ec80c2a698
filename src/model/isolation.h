#pragma once

#include <optional>
#include <string_view>

namespace airlock {

// What stands between a guest and the host, strongest first.
enum class Isolation { kFirecracker, kQemuKvm, kQemuEmulated };

// The spelling in the API and in stored data: "firecracker", "qemu-kvm" or "qemu-emulated".
std::string_view name_of(Isolation level);
std::optional<Isolation> parse_isolation(std::string_view name);

// For people.
std::string_view describe(Isolation level);

}  // namespace airlock
