// Which names the guest was given which addresses for.
//
// It only tells what the guest meant, for traffic that names no host. It allows nothing: the name is then
// judged, resolved and dialled like any other.
#pragma once

#include <deque>
#include <vector>

#include "model/egress/address.h"
#include "model/egress/hostname.h"

namespace airlock::gateway {

// Stands for a name whose addresses the guest may not have, or cannot use. It leads nowhere, and is the same
// in every gateway, so that it holds across a restart.
Ipv4 placeholder_for(const egress::Hostname& name);
bool is_placeholder(const egress::Address& address);

class AddressBook {
 public:
  static constexpr size_t kMostEntries = 2048;

  void note(const egress::Address& address, const egress::Hostname& name);

  // The latest first.
  std::vector<egress::Hostname> names_of(const egress::Address& address) const;

 private:
  std::deque<std::pair<egress::Address, egress::Hostname>> entries_;
};

}  // namespace airlock::gateway
