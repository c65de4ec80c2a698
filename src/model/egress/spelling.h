// The small words of a policy, which its JSON and its short forms share. Each error is kInvalid, and reads as
// what is wrong with a subject that the caller supplies.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/result.h"
#include "model/egress/document.h"

namespace airlock::egress {

// Each in the order of its enumeration. The first protocol and the first scheme are never written.
inline constexpr std::array<std::string_view, 4> kProtocolNames{"", "http", "tcp", "udp"};
inline constexpr std::array<std::string_view, 3> kSchemeNames{"", "bearer", "basic"};
inline constexpr std::array<std::string_view, 4> kPresetNames{"pypi", "npm", "debian", "github"};

// In capitals.
Result<std::string> parse_method(std::string_view text);

// Normalised, without a trailing slash.
Result<std::string> parse_path_prefix(std::string_view text);

// "owner/name", without ".git".
Result<std::string> parse_repository(std::string_view text);

// NAME, *.NAME, ADDRESS or ADDRESS/LENGTH, as a person types it.
Result<Target> parse_typed_target(std::string_view text);
std::string to_text(const Target& target);

// NAME or ADDRESS. With a port, IPv6 is in brackets.
Result<Host> parse_host(std::string_view text);
std::string to_text(const Host& host);
std::string to_text(const Host& host, uint16_t port);

// HOST:PORT, as a proxy that wants no credentials.
Result<Socks> parse_socks_address(std::string_view text);

// IPv4, since the guest must be able to send to it.
Result<Address> parse_resolver_address(std::string_view text);

// [SCHEME://]TARGET[:PORT][/PATH], as a person pastes it. A query or a fragment is dropped.
struct Locator {
  static Result<Locator> parse(std::string_view text);

  // The one that is given, or else the scheme's.
  std::optional<uint16_t> usual_port() const;
  Destination destination() const;

  std::string scheme;  // Empty, "http", "https", "tcp" or "udp".
  Target target;
  std::optional<uint16_t> port;
  std::string path = "/";
};

// One entry of `allow` or `deny`, for an error to show what to write.
std::string to_json(const Destination& destination);

// The place of a member or an item within `field`, which may be empty.
std::string member_of(std::string_view field, std::string_view key);
std::string item_of(std::string_view field, size_t index);

// Makes `field` the subject of an error.
template <typename T>
Result<T> blame(std::string_view field, Result<T> result) {
  if (!result) return invalid_field(field, result.error().message);
  return result;
}

}  // namespace airlock::egress
