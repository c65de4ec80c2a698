// The host and port that a request names.
#pragma once

#include <optional>
#include <string>
#include <variant>

#include "model/egress/address.h"
#include "model/egress/hostname.h"

namespace airlock::gateway {

struct Authority {
  // HOST or HOST:PORT, with IPv6 in brackets. Nothing else: no user, no list, no empty port.
  static std::optional<Authority> parse(std::string_view text);

  std::string text() const;  // In the one spelling that the origin is sent.
  bool operator==(const Authority&) const = default;

  std::variant<egress::Address, egress::Hostname> host;
  std::optional<uint16_t> port;
};

}  // namespace airlock::gateway
