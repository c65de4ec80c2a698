// What a snapshot holds besides its data: all that it depends on.
#pragma once

#include <optional>
#include <string>

#include "model/ids.h"
#include "model/resources.h"
#include "model/vmm_identity.h"

namespace airlock::snapshot {

struct Description {
  struct Memory {
    std::string base;  // The digest of the memory that the changes apply to. Empty for all zeros.
    VmmIdentity vmm;

    bool operator==(const Memory&) const = default;
  };

  SandboxId sandbox;  // The one that was captured.
  Resources resources;
  std::string kernel;  // These three are digests of images.
  std::string initramfs;
  std::string layer;
  std::optional<Memory> memory;  // Absent from a snapshot of a disk alone.

  // The snapshot, of the same tenant, whose disk the guest has as its template's layer.
  std::optional<SnapshotId> release;

  bool operator==(const Description&) const = default;
};

}  // namespace airlock::snapshot
