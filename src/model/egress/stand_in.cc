#include "model/egress/stand_in.h"

#include <algorithm>
#include <string>
#include <string_view>

namespace airlock::egress {
namespace {

constexpr std::string_view kSuffix = ".address.invalid";
constexpr std::string_view kLocalhost = "localhost";

}  // namespace

std::optional<StandIn> StandIn::parse(const Hostname& name) {
  if (!name.text().ends_with(kSuffix)) return std::nullopt;
  std::string label = name.text().substr(0, name.text().size() - kSuffix.size());
  if (label == kLocalhost)
    return {{.address = Address::from({127, 0, 0, 1}), .identity = *Hostname::parse(label)}};
  std::ranges::replace(label, '-', '.');
  std::ranges::replace(label, '_', ':');
  const auto address = Address::parse(label);
  if (!address || name_for_gateway(*address) != name) return std::nullopt;
  return {{.address = *address, .identity = *address}};
}

std::optional<StandIn> StandIn::of(const Query& query) {
  auto stand_in = query.name && query.route == Route::kByAddress ? parse(*query.name) : std::nullopt;
  return stand_in && stand_in->address == query.address ? stand_in : std::nullopt;
}

Wildcard every_stand_in() { return {.parent = Hostname::parse(kSuffix.substr(1))}; }

Hostname name_for_gateway(const Host& host) {
  if (const auto* name = std::get_if<Hostname>(&host); name != nullptr && !is_loopback(host)) return *name;
  std::string label = std::visit([](const auto& known) -> std::string { return known.text(); }, host);
  std::ranges::replace(label, '.', '-');
  std::ranges::replace(label, ':', '_');
  return *Hostname::parse(label.append(kSuffix));
}

bool is_loopback(const Host& host) {
  if (const auto* name = std::get_if<Hostname>(&host)) return name->text() == kLocalhost;
  const auto& address = std::get<Address>(host);
  return address.v4() ? address.v4()->front() == 127 : address == Address::parse("::1");
}

}  // namespace airlock::egress
