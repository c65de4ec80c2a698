// An API key's record: whose it is, and what it may do.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/units.h"
#include "model/ids.h"
#include "model/tenant.h"

namespace airlock {

struct KeyIdKind {
  static constexpr std::string_view kPrefix = "key_";
};
// All zeros is the id of a first key that is older than ids, and so of all that was handed out back then.
using KeyId = Id<KeyIdKind>;

// Each may do all that those before it may.
enum class Role {
  kReadOnly,  // Sees records, and nothing inside a guest.
  kMember,    // Works with sandboxes, templates and secrets.
  kAdmin,     // Has the tenant's keys, its audit log and its network ceiling.
  kOperator,  // Has all tenants, and their quotas. No key is given this: see ApiKey::rank.
};

// The spellings in the API and in stored data: "read_only", "member", "admin", "operator".
std::string_view name_of(Role role);
std::optional<Role> parse_role(std::string_view name);  // Never kOperator.

inline constexpr size_t kMostKeyNameBytes = 128;

struct KeySpec {
  std::string name;  // A label; two keys may share one.
  Role role = Role::kReadOnly;
  std::optional<Duration> lifetime;
};

struct ApiKey {
  KeyId id;
  TenantId tenant;
  std::string name;
  Role role = Role::kReadOnly;
  bool is_first = false;  // It is the one in the data directory.
  std::optional<KeyId> created_by;
  Time created_at;
  std::optional<Time> expires_at;
  std::optional<Time> revoked_at;
  std::optional<Time> last_used_at;

  // An admin of the default tenant is an operator.
  Role rank() const { return role == Role::kAdmin && tenant == default_tenant() ? Role::kOperator : role; }
  bool has_expired(Time now) const { return expires_at && *expires_at <= now; }

  // kUnauthenticated once it has been revoked, or has expired.
  Result<> check_valid(Time now) const;

  bool operator==(const ApiKey&) const = default;
};

// 1 to 63 of a-z, 0-9 and '-', which cannot come first. The field is `name`.
Result<> validate_tenant_name(std::string_view name);

Failure no_such_tenant(const TenantId& tenant);

}  // namespace airlock
