// Spreads one call's work over a few threads, which end with it.
#pragma once

#include <functional>

#include "base/result.h"
#include "snapshot/tuning.h"

namespace airlock::snapshot {

// Chunks that one thread takes at a time. They end up side by side in a pack, and are fetched in one get.
inline constexpr size_t kBatchChunks = 16;

// At least 1.
size_t threads_for(uint64_t bytes, const Tuning& tuning);

// Does the items from `begin` up to `end`. `thread` is below the count of threads.
using Batch = std::function<Result<>(size_t thread, size_t begin, size_t end)>;

// Covers `count` items, on the caller's thread and up to `threads` - 1 others. Stops at the first error or
// exception, and gives it.
Result<> in_parallel(size_t threads, size_t count, size_t batch_size, const Batch& batch);

}  // namespace airlock::snapshot
