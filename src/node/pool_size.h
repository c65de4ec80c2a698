#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/result.h"
#include "model/resources.h"

namespace airlock::node {

// How many VMs of one kind the warm pool holds.
struct PoolSize {
  static constexpr size_t kMost = 256;

  // "[TEMPLATE[:VCPUSxMEMORY_MIBxDISK_MIB]=]COUNT", as in "4", "base:1x512x2048=4" or "my-template=2".
  static Result<PoolSize> parse(std::string_view text);
  bool operator==(const PoolSize&) const = default;

  std::string name;                                        // Of a template that is built. Empty is `base`.
  std::optional<Resources> resources = kDefaultResources;  // None is whatever size that template is used in.
  size_t count = 0;
};

}  // namespace airlock::node
