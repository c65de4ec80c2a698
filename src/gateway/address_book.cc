#include "gateway/address_book.h"

#include "model/links.h"

namespace airlock::gateway {
namespace {

constexpr Ipv4 kLink = kWorkloadLink.host_address;

}  // namespace

// In the link's /16, but not in its /24.
Ipv4 placeholder_for(const egress::Hostname& name) {
  uint32_t hash = 2'166'136'261;  // FNV-1a.
  for (const char c : name.text()) hash = (hash ^ static_cast<uint8_t>(c)) * 16'777'619;
  return {kLink[0], kLink[1], static_cast<uint8_t>(1 + hash % 255),
          static_cast<uint8_t>(1 + hash / 255 % 254)};
}

bool is_placeholder(const egress::Address& address) {
  const Ipv4 v4 = address.v4().value_or(Ipv4{});
  return v4[0] == kLink[0] && v4[1] == kLink[1] && v4[2] != kLink[2];
}

void AddressBook::note(const egress::Address& address, const egress::Hostname& name) {
  std::pair entry{address, name};
  std::erase(entries_, entry);
  if (entries_.size() == kMostEntries) entries_.pop_back();
  entries_.push_front(std::move(entry));
}

std::vector<egress::Hostname> AddressBook::names_of(const egress::Address& address) const {
  std::vector<egress::Hostname> names;
  for (const auto& [given, name] : entries_) {
    if (given == address) names.push_back(name);
  }
  return names;
}

}  // namespace airlock::gateway
