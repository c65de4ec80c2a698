#include "gateway/buffer.h"

#include <algorithm>
#include <cstring>

namespace airlock::gateway {

std::span<char> Buffer::space() {
  const std::string_view kept = data();
  if (end_ == size_ && size_ < kCapacity) {
    size_ = std::clamp<size_t>(4 * size_, 5 * kKiB, kCapacity);
    auto larger = std::make_unique_for_overwrite<char[]>(size_);
    std::ranges::copy(kept, larger.get());
    bytes_ = std::move(larger);
  } else if (begin_ > 0) {
    std::memmove(bytes_.get(), kept.data(), kept.size());
  }
  begin_ = 0;
  end_ = kept.size();
  return {bytes_.get() + end_, size_ - end_};
}

}  // namespace airlock::gateway
