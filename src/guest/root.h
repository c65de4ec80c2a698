// The root file system: an overlay of what the guest's drives hold. See model/disk_layout.h.
#pragma once

#include <string>

#include "base/fd.h"

namespace airlock::guest {

inline constexpr const char* kNewRoot = "/merged";

struct Root {
  bool has_image = false;  // In place of the base layer.
  std::string defaults;    // The template's RunDefaults, as text. Empty if there are none.
  Fd base_layer;           // Its top directory.
};

// Mounts it at kNewRoot, with its /data.
Result<Root> assemble_root();

}  // namespace airlock::guest
