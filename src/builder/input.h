// Bytes that come in pieces, and the checks that are made on them as they pass.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "base/fd.h"

namespace airlock::builder {

// Gives the next piece, valid until the next call, and an empty one at the end and ever after.
using Input = std::function<Result<std::string_view>()>;

Input input_from(Fd file);
Input input_from(std::string bytes);

// These two fail with kTooLarge past `most` bytes, and name `what`.
Input bounded(Input input, uint64_t most, std::string what);
Result<std::string> read_all(Input input, size_t most, std::string what);

Result<> drain(const Input& input);

struct Blob {
  std::string digest;  // "sha256:" and 64 hex digits.
  uint64_t size = 0;

  bool operator==(const Blob&) const = default;
};

std::string digest_of(std::string_view bytes);

// In place of its end, these fail if the bytes were not the ones named. The second reads no further than the
// size.
Input verified(Input input, std::string digest);
Input verified(Input input, const Blob& blob);

}  // namespace airlock::builder
