#include "model/api_key.h"

#include <algorithm>
#include <array>

#include "model/checks.h"

namespace airlock {
namespace {

constexpr std::array<std::string_view, 4> kRoles{"read_only", "member", "admin", "operator"};
constexpr size_t kMostTenantNameBytes = 63;

}  // namespace

std::string_view name_of(Role role) { return kRoles.at(static_cast<size_t>(role)); }

std::optional<Role> parse_role(std::string_view name) {
  const auto role = parse_enum<Role>(kRoles, name);
  return role == Role::kOperator ? std::nullopt : role;
}

Result<> ApiKey::check_valid(Time now) const {
  if (revoked_at) return fail(Code::kUnauthenticated, "the API key has been revoked");
  if (has_expired(now)) return fail(Code::kUnauthenticated, "the API key has expired");
  return {};
}

Result<> validate_tenant_name(std::string_view name) {
  const auto is_allowed = [](char c) { return (c >= 'a' && c <= 'z') || is_digit(c) || c == '-'; };
  if (name.empty() || name.size() > kMostTenantNameBytes || name.front() == '-' ||
      !std::ranges::all_of(name, is_allowed)) {
    return invalid_field("name",
                         "must be 1 to 63 lower-case letters, digits and '-', which cannot come first");
  }
  return {};
}

Failure no_such_tenant(const TenantId& tenant) {
  return fail(Code::kNotFound, "there is no tenant {}", tenant.name);
}

}  // namespace airlock
