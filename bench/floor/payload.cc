#include <algorithm>

#include "base/crypto.h"
#include "bench/floor/route.h"

namespace airlock::bench {

Payload::Payload() : block_{random_bytes(64 * kMiB)} {}

std::string_view Payload::piece(uint64_t offset, uint64_t size) const {
  return std::string_view{block_}.substr(offset % block_.size(), std::min(kMiB, size - offset));
}

Task<Result<std::string_view>> Payload::next(uint64_t& sent, uint64_t size) const {
  const std::string_view bytes = piece(sent, size);
  sent += bytes.size();
  co_return bytes;
}

Task<Result<>> Payload::check(std::function<Task<Result<std::string_view>>()> source, uint64_t size) const {
  for (uint64_t offset = 0;;) {
    CO_TRY(const std::string_view bytes, co_await source());
    if (bytes.empty() && offset == size) co_return Result<>{};
    if (bytes.empty() || !matches(offset, bytes)) {
      co_return fail(Code::kInternal, "the download differs from the upload after {} bytes", offset);
    }
    offset += bytes.size();
  }
}

bool Payload::matches(uint64_t offset, std::string_view bytes) const {
  while (!bytes.empty()) {
    const std::string_view expected = piece(offset, offset + bytes.size());
    if (!bytes.starts_with(expected)) return false;
    bytes.remove_prefix(expected.size());
    offset += expected.size();
  }
  return true;
}

}  // namespace airlock::bench
