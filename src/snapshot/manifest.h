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

// These give kNotFound only if the blob is missing. `blob` names the manifest, or a tombstone.
Result<Head> read_head(const Vault& vault, const SnapshotId& id);
Result<Head> read_head(const Vault& vault, const SnapshotId& id, const std::string& blob);
Result<std::string> read_sealed_head(Blobs& blobs,
                                     const std::string& blob);  // Its bytes up to the head's end.
Result<Manifest> read_manifest(const Vault& vault, const SnapshotId& id);

}  // namespace airlock::snapshot
