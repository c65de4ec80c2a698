// Local copies of the packs that were put, and of the ranges of packs that were got. A pack's name never
// comes to hold other bytes, so no copy is stale. Copies are not synced: readers authenticate what they get,
// and call forget() if it is damaged.
#pragma once

#include <optional>

#include "snapshot/blobs.h"

namespace airlock::snapshot {

// Takes over the copies that `directory` has. The least recently used go, so that all fit in `most_bytes`.
// Trouble with the directory afterwards fails no call.
Result<std::unique_ptr<Blobs>> cache_packs(std::unique_ptr<Blobs> real, const Path& directory,
                                           uint64_t most_bytes);

// Each copy is a file.
struct CachedRange {
  std::string pack;  // Without its folder.
  uint64_t offset = 0;
  uint64_t length = 0;

  std::string file_name() const;
  static std::optional<CachedRange> parse(std::string_view file_name);

  bool operator==(const CachedRange&) const = default;
  auto operator<=>(const CachedRange&) const = default;
};

}  // namespace airlock::snapshot
