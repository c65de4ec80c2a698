#pragma once

#include <algorithm>

#include "base/result.h"

namespace airlock {

// For a stream to a guest on another machine: it may be only the way there that has broken, as when the
// node's server is upgraded. So it is worth dialling again.
inline Failure link_broken(const Error& cause) {
  return Failure{Error{Code::kUnavailable, cause.message, {{"reason", "link_broken"}}}};
}

inline bool is_link_broken(const Error& error) {
  return std::ranges::count(error.details, Error::Detail{"reason", "link_broken"}) > 0;
}

}  // namespace airlock
