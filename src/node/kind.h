#pragma once

#include "model/node.h"

namespace airlock::node {

// What a sandbox is, when it is new from a template. Each kind has a base.
struct Kind {
  struct Release {
    StoredSnapshot layer() const { return {.tenant = tenant, .id = image.layer}; }

    TenantId tenant;
    std::string digest;
    ReleaseImage image;
  };

  std::string_view digest() const { return release ? std::string_view{release->digest} : ""; }

  // A release's name and grant may change, and it is still the same.
  bool operator==(const Kind& other) const {
    return size == other.size && digest() == other.digest() &&
           (!release || !other.release || release->layer() == other.release->layer());
  }

  Resources size;
  std::optional<Release> release;  // Or else `base`.
};

}  // namespace airlock::node
