// The addresses that no policy opens.
#pragma once

#include <optional>
#include <string_view>

#include "model/egress/address.h"
#include "model/egress/policy.h"

namespace airlock::egress {

// Why the platform refuses `address`, as Verdict::rule has it. A cloud's metadata address gives away the
// host's own credentials, so `reachable` lifts its block only by listing it alone.
std::optional<std::string_view> find_block(const Platform& platform, const Address& address,
                                           bool is_hosts_own);

// Whether `address` is in `range`, or leads there through NAT64, 6to4 or Teredo. For whatever refuses.
bool may_lead_into(const Range& range, const Address& address);

}  // namespace airlock::egress
