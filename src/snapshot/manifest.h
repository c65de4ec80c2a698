// A snapshot's own blob: four boxes, so that damage to one leaves the others readable.
#pragma once

#include "snapshot/keys.h"
#include "snapshot/records.h"

namespace airlock::snapshot {

inline constexpr size_t kMostSectionBytes = 16 * kMiB;

struct Manifest {
  Head head;
  Result<Index> disk;
  Result<Index> memory;
  Result<std::string> device_state;
};

Result<Blob> seal_manifest(const Vault& vault, const SnapshotId& id, const Head& head, const Index& disk,
                           const Index& memory, std::string_view device_state);

// Both give kNotFound only if the manifest is missing.
Result<Head> read_head(const Vault& vault, const SnapshotId& id);
Result<Manifest> read_manifest(const Vault& vault, const SnapshotId& id);

}  // namespace airlock::snapshot
