#include "api/fingerprint.h"

#include <algorithm>
#include <array>

#include "base/crypto.h"

namespace airlock::api {
namespace {

// The last two are E2B's.
constexpr auto kMayHoldSecrets = std::to_array<std::string_view>(
    {"registry_login", "header_rules", "socks5_proxy", "rules", "egressProxy"});

bool may_hold_secret(JsonView value) {
  return std::ranges::any_of(value.members(), [](const auto& member) {
    return (member.second && std::ranges::count(kMayHoldSecrets, member.first) > 0) ||
           may_hold_secret(member.second);
  });
}

}  // namespace

std::string fingerprint_of(JsonView body, std::string_view master_key) {
  const std::string digest = sha256(body.canonical());
  return may_hold_secret(body) ? hmac_sha256(master_key, "request:" + digest) : digest;
}

}  // namespace airlock::api
