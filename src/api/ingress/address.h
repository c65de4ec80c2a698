// Which sandbox's port a request is for, if any.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "http/message.h"

namespace airlock::api::ingress {

inline constexpr std::string_view kSandboxHeader = "E2b-Sandbox-Id";
inline constexpr std::string_view kPortHeader = "E2b-Sandbox-Port";

// Whose origin a browser takes the reply to be from.
enum class Site { kOwn, kApi };

struct Address {
  std::string sandbox;  // As the client spelled it, which may be no id at all.
  uint16_t port = 0;
  Site site = Site::kOwn;

  bool operator==(const Address&) const = default;
};

// By a Host that begins "{port}-{id}.", or else by the two routing headers. Such a host may be under any
// domain; under `domain` its id may also be malformed. kInvalid for a port that is none, and for one routing
// header without the other.
Result<std::optional<Address>> find_address(const http::Headers& headers, std::string_view domain);

}  // namespace airlock::api::ingress
