#include "node/disk_guard.h"

#include <sys/statvfs.h>

#include <algorithm>

namespace airlock::node {

Result<uint64_t> free_bytes(const Path& directory) {
  struct statvfs disk{};
  if (::statvfs(directory.c_str(), &disk) < 0) return errno_error("measure {}", directory.native());
  return disk.f_bavail * disk.f_frsize;
}

Failure DiskGuard::too_low() const {
  return fail(Code::kNoCapacity, "sandboxes are frozen while the host's disk has less than {} MiB free",
              reserve_ / kMiB);
}

Task<> DiskGuard::wait_for_change() {
  constexpr uint64_t kFastestFillPerMs = 16 * kMiB;
  while (true) {
    // Guests go on only once there is a quarter more, or they would stop and start at every write.
    const uint64_t mark = low_ ? reserve_ + reserve_ / 4 : reserve_;
    const uint64_t free = (co_await workers_.run(gauge_)).value_or(low_ ? 0 : UINT64_MAX);
    if ((free < mark) != low_) break;
    const uint64_t safe_ms = low_ || reserve_ == 0 ? 1000 : (free - mark) / kFastestFillPerMs;
    co_await clock_.sleep(std::chrono::milliseconds{std::clamp<uint64_t>(safe_ms, 25, 1000)});
  }
  low_ = !low_;
  changed_.notify_all();
}

Task<Result<>> DiskGuard::until_low() const {
  while (!low_) co_await changed_.wait();
  co_return too_low();
}

Result<> DiskGuard::check_room(uint64_t bytes) const {
  TRY(const uint64_t free, gauge_());
  if (free >= reserve_ && free - reserve_ >= bytes) return {};
  return fail(Code::kNoSpace,
              "the host's disk is full: {} MiB are free, and this needs {} besides the reserve of {}",
              free / kMiB, (bytes + kMiB - 1) / kMiB, reserve_ / kMiB);
}

}  // namespace airlock::node
