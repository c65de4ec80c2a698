#pragma once

#include <compare>
#include <string>

namespace airlock {

// The owner of a sandbox, and of everything else that is stored. To any other tenant, it does not exist.
struct TenantId {
  std::string name;

  auto operator<=>(const TenantId&) const = default;
};

inline TenantId default_tenant() { return {"default"}; }

}  // namespace airlock
