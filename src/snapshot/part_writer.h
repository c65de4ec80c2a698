// Stores a snapshot's disk or its memory.
#pragma once

#include "snapshot/manifest.h"
#include "snapshot/pins.h"
#include "snapshot/store.h"

namespace airlock::snapshot {

struct WrittenPart {
  Index index;
  std::vector<PackInfo> packs;  // All that it needs, old and new.
  std::vector<Blob> unstored;   // Small new packs, which the caller is to store with the manifest.
  uint64_t logical_bytes = 0;
  uint64_t stored_bytes = 0;
};

// Adds each new pack to `hold`, also on failure. `like` may be null; the caller keeps its packs pinned.
Result<WrittenPart> write_part(const Vault& vault, Pins::Hold& hold, const Tuning& tuning, Part part,
                               const Source& source, const Manifest* like);

}  // namespace airlock::snapshot
