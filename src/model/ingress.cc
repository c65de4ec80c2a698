#include "model/ingress.h"

#include "model/checks.h"

namespace airlock {
namespace {

constexpr std::array<std::string_view, 3> kVisibilityNames{"closed", "private", "public"};

}  // namespace

std::string_view name_of(Visibility visibility) {
  return kVisibilityNames.at(static_cast<size_t>(visibility));
}

std::optional<Visibility> parse_visibility(std::string_view name) {
  return parse_enum<Visibility>(kVisibilityNames, name);
}

Visibility Ingress::visibility_of(uint16_t port) const {
  const auto found = ports.find(port);
  return found == ports.end() ? otherwise : found->second.visibility;
}

// A port that is listed as it would be anyway gives up its place when room is short.
Result<Ingress> Ingress::with(const PortChange& change, Time now) const {
  Ingress changed = *this;
  if (!ports.contains(change.port) && ports.size() >= kMostPorts) {
    std::erase_if(changed.ports, [&](const auto& entry) { return entry.second.visibility == otherwise; });
    if (changed.ports.size() >= kMostPorts) {
      return fail(Code::kConflict, "a sandbox may have {} ports with a visibility of their own", kMostPorts);
    }
  }
  Exposure& exposure = changed.ports.try_emplace(change.port, Exposure{.created_at = now}).first->second;
  exposure.visibility = change.visibility;
  exposure.protocol = change.protocol;
  exposure.updated_at = now;
  return changed;
}

Ingress Ingress::inherited() const {
  Ingress child = *this;
  std::erase_if(child.ports, [&](const auto& entry) { return entry.second.visibility >= otherwise; });
  return child;
}

}  // namespace airlock
