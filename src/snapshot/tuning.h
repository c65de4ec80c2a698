#pragma once

#include <cstddef>

#include "base/units.h"

namespace airlock::snapshot {

// How the store divides its work. None of this is needed to read what it wrote.
struct Tuning {
  size_t pack_bytes = 8 * kMiB;  // Each thread holds one pack. The format allows 16 MiB.
  size_t most_threads = 4;       // The caller's included, and never more than there are cores.
  size_t bytes_per_thread = 2 * kMiB;

  // How many windows are dealt with at a time, those of `like` included. This bounds memory, at about 200
  // bytes for each. Equal chunks are found only within a round.
  size_t round_windows = 128 * kKiB;

  // Other processes use the same blobs, and each call to them may be a round trip. The rest applies only
  // then.
  bool is_shared = false;

  // A collection spares new packs, and what removed snapshots needed, for this long.
  Duration grace = std::chrono::hours{1};

  // A save that takes longer fails. For safety this must be well below the grace of every store.
  Duration longest_save = std::chrono::minutes{30};

  size_t most_requests = 8;  // Of one call, at a time.
};

}  // namespace airlock::snapshot
