// The one table of the routes of E2B's control plane.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "api/schema.h"
#include "base/task.h"
#include "model/api_key.h"

namespace airlock::api::e2b {

struct Call;

struct Route {
  std::string_view method;
  std::string_view path;
  Role role = Role::kMember;  // The least that a key needs.
  Task<Result<>> (*handler)(Call&) = nullptr;
  std::optional<Schema> body = {};  // No body at all reads as one without members.
  bool is_signed = false;  // Its handler checks the URL's signature. Every other route takes an API key.
};

std::vector<Route> make_routes();

}  // namespace airlock::api::e2b
