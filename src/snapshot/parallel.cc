#include "snapshot/parallel.h"

#include <algorithm>
#include <atomic>
#include <system_error>
#include <thread>
#include <vector>

namespace airlock::snapshot {
namespace {

Result<> run_caught(const Batch& batch, size_t thread, size_t begin, size_t end) {
  try {
    return batch(thread, begin, end);
  } catch (const std::exception& exception) {
    return fail(Code::kInternal, "{}", exception.what());
  }
}

}  // namespace

size_t threads_for(uint64_t bytes, const Tuning& tuning) {
  const size_t wanted = std::min(bytes / std::max<size_t>(tuning.bytes_per_thread, 1), tuning.most_threads);
  if (tuning.is_shared) return std::max<size_t>(wanted, 1);  // They wait more than they work.
  return wanted <= 1 ? 1 : std::clamp<size_t>(std::thread::hardware_concurrency(), 1, wanted);
}

Result<> in_parallel(size_t threads, size_t count, size_t batch_size, const Batch& batch) {
  std::atomic<size_t> next = 0;
  std::atomic<bool> failed = false;
  Result<> outcome;
  const auto work = [&](size_t thread) {
    while (!failed) {
      const size_t begin = next.fetch_add(batch_size);
      if (begin >= count) return;
      auto done = run_caught(batch, thread, begin, std::min(begin + batch_size, count));
      if (!done && !failed.exchange(true)) outcome = std::move(done);
    }
  };

  std::vector<std::jthread> others;
  for (size_t thread = 1; thread < threads && thread * batch_size < count; ++thread) {
    try {
      others.emplace_back(work, thread);
    } catch (const std::system_error&) {
      break;  // Those that there are will do it all.
    }
  }
  work(0);
  others.clear();
  return outcome;
}

}  // namespace airlock::snapshot
