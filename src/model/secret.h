// The record of a tenant's secret. The value is left out, so that nothing can return it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>

#include "base/id.h"
#include "base/units.h"

namespace airlock {

// For one tenant.
inline constexpr size_t kMostSecrets = 1000;

struct SecretRecord {
  Uuid id;
  std::string name;
  uint64_t version = 1;  // Rises with each new value.
  Time created_at;
  Time updated_at;
  std::map<std::string, std::string> metadata;  // Not secret.

  bool operator==(const SecretRecord&) const = default;
};

}  // namespace airlock
