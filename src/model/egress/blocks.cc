#include "model/egress/blocks.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

namespace airlock::egress {
namespace {

constexpr Range v4(Ipv4 first, uint8_t length = 32) {
  return {.first = {{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xFF, 0xFF, first[0], first[1], first[2], first[3]}},
          .length = static_cast<uint8_t>(96 + length)};
}

constexpr Range v6(std::array<uint16_t, 8> groups, uint8_t length = 128) {
  Range range{.length = length};
  for (size_t i = 0; i < groups.size(); ++i) {
    range.first.bytes[2 * i] = static_cast<uint8_t>(groups[i] >> 8);
    range.first.bytes[2 * i + 1] = static_cast<uint8_t>(groups[i]);
  }
  return range;
}

constexpr std::string_view kMetadata = "platform: cloud metadata address";
constexpr std::string_view kLoopback = "platform: loopback address";
constexpr std::string_view kPrivate = "platform: private address";
constexpr std::string_view kLinkLocal = "platform: link-local address";
constexpr std::string_view kCarrier = "platform: carrier address";
constexpr std::string_view kMulticast = "platform: multicast address";
constexpr std::string_view kReserved = "platform: reserved address";

struct Block {
  Range range;
  std::string_view reason;
};

// The first that matches gives the reason. The ranges for documentation are left open: tests live in them.
constexpr auto kBlocks = std::to_array<Block>({
    {v4({169, 254, 169, 254}), kMetadata}, {v6({0xFD00, 0xEC2, 0, 0, 0, 0, 0, 0x254}), kMetadata},  // AWS.
    {v4({100, 100, 100, 200}), kMetadata},  // Alibaba.
    {v4({168, 63, 129, 16}), kMetadata},    // Azure, in a public range.
    {v4({192, 0, 0, 192}), kMetadata},      // Oracle.
    {v4({0, 0, 0, 0}, 8), kReserved},       // Linux takes 0.0.0.0 for the host itself.
    {v4({10, 0, 0, 0}, 8), kPrivate},      {v4({100, 64, 0, 0}, 10), kCarrier},
    {v4({127, 0, 0, 0}, 8), kLoopback},    {v4({169, 254, 0, 0}, 16), kLinkLocal},
    {v4({172, 16, 0, 0}, 12), kPrivate},   {v4({192, 0, 0, 0}, 24), kReserved},
    {v4({192, 88, 99, 0}, 24), kReserved}, {v4({192, 168, 0, 0}, 16), kPrivate},
    {v4({198, 18, 0, 0}, 15), kReserved},  {v4({224, 0, 0, 0}, 4), kMulticast},
    {v4({240, 0, 0, 0}, 4), kReserved},    {v6({0, 0, 0, 0, 0, 0, 0, 1}), kLoopback},
    {v6({0x64, 0xFF9B, 1}, 48), kPrivate},  // A site's own NAT64.
    {v6({0x2001, 2}, 48), kReserved},      {v6({0xFC00}, 7), kPrivate},
    {v6({0xFE80}, 10), kLinkLocal},        {v6({0xFEC0}, 10), kPrivate},
    {v6({0xFF00}, 8), kMulticast},
});

constexpr Range kGlobal = v6({0x2000}, 3);
constexpr Range kNat64 = v6({0x64, 0xFF9B}, 96);
constexpr Range kSixToFour = v6({0x2002}, 16);
constexpr Range kTeredo = v6({0x2001, 0}, 32);

Address v4_at(const Address& address, size_t offset, uint8_t flipped = 0) {
  Ipv4 inner{};
  for (size_t i = 0; i < inner.size(); ++i) inner[i] = address.bytes[offset + i] ^ flipped;
  return Address::from(inner);
}

// `address`, and each IPv4 address that a packet for it would be sent on to.
bool leads_to(const Address& address, const auto& is_wanted) {
  if (is_wanted(address)) return true;
  if (kNat64.contains(address)) return is_wanted(v4_at(address, 12));
  if (kSixToFour.contains(address)) return is_wanted(v4_at(address, 2));
  return kTeredo.contains(address) && (is_wanted(v4_at(address, 4)) || is_wanted(v4_at(address, 12, 0xFF)));
}

std::optional<std::string_view> built_in_block(const Address& address) {
  for (const Block& block : kBlocks) {
    if (may_lead_into(block.range, address)) return block.reason;
  }
  // The rest of IPv6 is unassigned, or is an obsolete way to spell IPv4.
  if (!address.v4() && !kGlobal.contains(address) && !kNat64.contains(address)) return kReserved;
  return std::nullopt;
}

}  // namespace

bool may_lead_into(const Range& range, const Address& address) {
  return leads_to(address, [&](const Address& each) { return range.contains(each); });
}

std::optional<std::string_view> find_block(const Platform& platform, const Address& address,
                                           bool is_hosts_own) {
  const auto blocks = [&](const Range& range) { return may_lead_into(range, address); };
  if (std::ranges::any_of(platform.blocked, blocks)) return "platform: blocked by the operator";

  auto reason = built_in_block(address);
  if (!reason && is_hosts_own) reason = "platform: the host's own address";
  const auto lifts = [&](const Range& range) {
    return reason == kMetadata ? range == Range{.first = address} : range.contains(address);
  };
  return std::ranges::any_of(platform.reachable, lifts) ? std::nullopt : reason;
}

}  // namespace airlock::egress
