// The parts of SPACE's API that Airlock lacks. Each is refused by name, since a restriction that was accepted
// and ignored would be worse than an error.
#pragma once

#include <span>

#include "api/json.h"
#include "http/message.h"

namespace airlock::api::native {

struct UnsupportedRoute {
  std::string_view path;  // One of four segments also covers all that lies beneath it.
  std::string_view what;
  std::string_view method = {};  // Empty for all.
};

inline constexpr size_t kUnsupportedPathSegments = 4;
std::span<const UnsupportedRoute> unsupported_routes();

// kUnsupported, with the detail `reason` (not_supported).
Failure not_supported(std::string_view what);

// For the body of a sandbox's create, whatever its shape.
Result<> refuse_unsupported_fields(JsonView body);

// The same for an update, or a fork.
Result<> refuse_unsupported_changes(JsonView body);

Result<> refuse_headers(const http::Headers& headers, std::initializer_list<std::string_view> names);

// To ignore a condition or a range would be to overwrite what the client meant to keep.
Result<> refuse_conditional_write(const http::Headers& headers);

}  // namespace airlock::api::native
