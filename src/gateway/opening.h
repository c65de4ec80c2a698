// What the first bytes of a connection say about it.
#pragma once

#include <optional>
#include <string_view>

#include "base/units.h"
#include "model/egress/hostname.h"

namespace airlock::gateway {

// Of a ClientHello, or a request's first line.
inline constexpr size_t kLongestOpening = 64 * kKiB;

struct Opening {
  enum class Kind { kOther, kTls, kHttp1, kHttp2 };

  Kind kind = Kind::kOther;

  // Of TLS. A hello that is malformed, or has two names, has none of these.
  std::optional<egress::Hostname> server_name;
  bool offers_http1 = false;
  bool offers_http2 = false;

  bool operator==(const Opening&) const = default;
};

// Nothing until there are enough bytes to tell. More of them never change the answer.
std::optional<Opening> read_opening(std::string_view bytes);

}  // namespace airlock::gateway
