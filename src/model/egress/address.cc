#include "model/egress/address.h"

#include <arpa/inet.h>
#include <netinet/in.h>

#include <algorithm>
#include <cstddef>

#include "base/result.h"
#include "base/text.h"

namespace airlock::egress {
namespace {

constexpr unsigned kBits = 128;
constexpr unsigned kMappedBits = 96;
constexpr std::array<uint8_t, kMappedBits / 8> kMapped{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xFF, 0xFF};

Address first_bits(Address address, unsigned length) {
  for (uint8_t& byte : address.bytes) {
    const unsigned kept = std::min(length, 8U);
    byte &= static_cast<uint8_t>(0xFF00U >> kept);
    length -= kept;
  }
  return address;
}

}  // namespace

std::optional<Address> Address::parse(std::string_view text) {
  std::array<char, INET6_ADDRSTRLEN> terminated{};
  if (text.size() >= terminated.size() || text.contains('\0')) return std::nullopt;
  std::ranges::copy(text, terminated.begin());
  if (Ipv4 four{}; ::inet_pton(AF_INET, terminated.data(), four.data()) == 1) return from(four);
  if (Address six; ::inet_pton(AF_INET6, terminated.data(), six.bytes.data()) == 1) return six;
  return std::nullopt;
}

Address Address::from(Ipv4 v4) {
  Address address;
  std::ranges::copy(v4, std::ranges::copy(kMapped, address.bytes.begin()).out);
  return address;
}

std::optional<Ipv4> Address::v4() const {
  if (!std::equal(kMapped.begin(), kMapped.end(), bytes.begin())) return std::nullopt;
  return Ipv4{bytes[12], bytes[13], bytes[14], bytes[15]};
}

std::string Address::text() const {
  std::array<char, INET6_ADDRSTRLEN> text{};
  const auto four = v4();
  ::inet_ntop(four ? AF_INET : AF_INET6, four ? four->data() : bytes.data(), text.data(), text.size());
  return text.data();
}

Result<Range> Range::parse_loosely(std::string_view text) {
  const size_t slash = text.find('/');
  const std::string_view written = text.substr(0, slash);
  const auto address = Address::parse(written);
  if (!address) {
    return fail(Code::kInvalid, "must be an address or a range, such as 203.0.113.7 or 203.0.113.0/24");
  }
  if (slash == std::string_view::npos) return Range{.first = *address};

  const unsigned implied = written.contains(':') ? 0 : kMappedBits;
  const auto given = parse_number<uint8_t>(text.substr(slash + 1));
  if (!given || implied + *given > kBits) {
    return fail(Code::kInvalid, "must have a length from 0 to {} after its slash", kBits - implied);
  }
  const auto length = static_cast<uint8_t>(implied + *given);
  return Range{.first = first_bits(*address, length), .length = length};
}

Result<Range> Range::parse(std::string_view text) {
  TRY(const Range range, parse_loosely(text));
  const auto address = Address::parse(text.substr(0, text.find('/')));
  if (range.first != *address) {
    return fail(Code::kInvalid,
                "has bits set past its length: write {} for the range, or {} for the one address",
                range.text(), address->text());
  }
  return range;
}

bool Range::contains(const Address& address) const {
  if (length < kMappedBits && address.v4()) return false;
  return first_bits(address, length) == first;
}

std::string Range::text() const {
  if (length == kBits) return first.text();
  return fmt::format("{}/{}", first.text(), length - (first.v4() ? kMappedBits : 0));
}

std::optional<Endpoint> Endpoint::parse(std::string_view text, uint16_t default_port) {
  const auto is_bracketed = [](std::string_view host) {
    return host.starts_with('[') && host.ends_with(']');
  };
  std::optional<uint16_t> port = default_port;
  if (const size_t colon = text.rfind(':'); colon != std::string_view::npos) {
    const std::string_view host = text.substr(0, colon);
    if (is_bracketed(host) || !host.contains(':')) {
      port = parse_number<uint16_t>(text.substr(colon + 1));
      if (!port || *port == 0) return std::nullopt;
      text = host;
    }
  }
  if (is_bracketed(text) && text.contains(':')) text = text.substr(1, text.size() - 2);
  const auto address = Address::parse(text);
  if (!address) return std::nullopt;
  return Endpoint{.address = *address, .port = *port};
}

std::string Endpoint::text() const {
  return address.v4() ? fmt::format("{}:{}", address.text(), port)
                      : fmt::format("[{}]:{}", address.text(), port);
}

}  // namespace airlock::egress
