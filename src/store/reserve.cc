#include "store/reserve.h"

#include <fcntl.h>

#include <algorithm>

namespace airlock::store {
namespace {

constexpr uint64_t kSize = 8 * kMiB;

// Running guests soon take whatever is released, so it goes a little at a time.
constexpr uint64_t kPortion = 256 * kKiB;

// A disk with less room than this counts as full.
constexpr uint64_t kLeastRoom = kMiB;

}  // namespace

void Reserve::refill() {
  if (whole_ || room() < 2 * kSize) return;
  const auto file = open_file(path_, O_RDWR | O_CREAT);
  whole_ = file && ::posix_fallocate(file->get(), 0, kSize) == 0;
}

bool Reserve::release_some() {
  std::error_code error;
  const uint64_t size = std::filesystem::file_size(path_, error);
  if (error || size == 0 || room() >= kLeastRoom) return false;
  whole_ = false;
  std::filesystem::resize_file(path_, size - std::min(size, kPortion), error);
  return !error;
}

uint64_t Reserve::room() const {
  std::error_code error;
  const auto space = std::filesystem::space(path_.parent_path(), error);
  return error ? 0 : space.available;
}

}  // namespace airlock::store
