// Names that stand in for addresses, such as 10-0-0-5.address.invalid, and localhost.address.invalid.
//
// A guest cannot dial the host's loopback, and TLS to an address has no server name by which a gateway could
// end it. Under a stand-in both work as for any name, while the origin sees only its own.
#pragma once

#include <optional>

#include "model/egress/decide.h"

namespace airlock::egress {

struct StandIn {
  static std::optional<StandIn> parse(const Hostname& name);

  // That of the query's name, if the query is for its address.
  static std::optional<StandIn> of(const Query& query);

  Address address;
  Host identity;  // What the origin must prove to be, and is called in requests.
};

Wildcard every_stand_in();

// What a guest asks its gateway for: a stand-in, or else the host's own name.
Hostname name_for_gateway(const Host& host);

bool is_loopback(const Host& host);

}  // namespace airlock::egress
