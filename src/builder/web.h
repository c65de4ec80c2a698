// As much of HTTP as a pull needs.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/units.h"
#include "builder/input.h"
#include "model/web_url.h"

namespace airlock::builder {

inline constexpr size_t kLargestSmallReply = 256 * kKiB;  // A token, or the words of an error.

// How the gateway's own 502 begins. The name that it was asked for and the reason follow.
inline constexpr std::string_view kNotReached = "Airlock could not reach";

struct Reply {
  std::string_view header(const std::string& name) const;  // Empty if there is none.

  int status = 0;
  std::map<std::string, std::string> headers;  // Names in lower case. Repeats are joined by commas.
  Input body;
};

// One GET, with headers such as "Accept: text/plain". It follows no redirect.
using Transport = std::function<Result<Reply>(const WebUrl&, const std::vector<std::string>& headers)>;

// In a guest. The program must ignore SIGPIPE.
Transport through_gateway();

// From a head, and then a body that is not chunked.
Result<Reply> read_reply(Input input);

struct Challenge {
  enum class Scheme { kBasic, kBearer };

  // Of those in a WWW-Authenticate header, Bearer comes first.
  static std::optional<Challenge> parse(std::string_view header);

  Scheme scheme = Scheme::kBasic;
  std::map<std::string, std::string> parameters;  // Names in lower case.
};

std::string escape_for_query(std::string_view text);

}  // namespace airlock::builder
