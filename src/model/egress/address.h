// IP addresses and ranges, each in one form however it was spelled.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/netlink.h"

namespace airlock::egress {

// An IPv4 address is held in its mapped form, so ::ffff:10.0.0.1 and 10.0.0.1 are the same value.
struct Address {
  // Four decimal numbers without leading zeros, or IPv6 without brackets or a zone.
  static std::optional<Address> parse(std::string_view text);
  static Address from(Ipv4 v4);

  std::optional<Ipv4> v4() const;
  std::string text() const;
  auto operator<=>(const Address&) const = default;

  std::array<uint8_t, 16> bytes{};
};

// An IPv6 range holds no IPv4 address, unless it is written as a mapped one.
struct Range {
  // ADDRESS or ADDRESS/LENGTH. An error says what to write, as when bits past the length are set.
  static Result<Range> parse(std::string_view text);

  // The same, but bits past the length are dropped.
  static Result<Range> parse_loosely(std::string_view text);

  bool contains(const Address& address) const;
  std::string text() const;  // A single address has no length.
  auto operator<=>(const Range&) const = default;

  Address first;
  uint8_t length = 128;  // Of the 128 bits, so 96 more than is written for IPv4.
};

struct Endpoint {
  // ADDRESS, ADDRESS:PORT or [ADDRESS]:PORT.
  static std::optional<Endpoint> parse(std::string_view text, uint16_t default_port);

  std::string text() const;
  auto operator<=>(const Endpoint&) const = default;

  Address address;
  uint16_t port = 0;
};

}  // namespace airlock::egress
