// URLs, and the escapes in them.
#pragma once

#include "http/message.h"
#include "http/socket.h"

namespace airlock::http {

struct Url {
  Endpoint endpoint;
  std::string prefix;  // The path, without a closing slash; usually empty.
  bool secure = false;

  std::string authority() const;  // HOST:PORT, or only HOST if the port is the scheme's usual one.
  std::string text() const;
};

// Takes http[s]://HOST[:PORT][/PATH].
Result<Url> parse_url(std::string_view text);

// Makes any bytes safe as one path segment, or as a name or a value in a query.
std::string escape(std::string_view bytes);
Result<std::string> unescape(std::string_view text);  // Refuses a NUL.

// "?a=b&c=d", or empty for no parameters.
std::string format_query(const std::vector<Field>& parameters);

inline constexpr size_t kMostSegments = 32;
inline constexpr size_t kMostQueryPairs = 256;

// A request with only its path, segments and query filled in. kTooLarge past either limit.
Result<Request> parse_target(std::string_view target);

}  // namespace airlock::http
