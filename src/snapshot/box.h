// A box is data that has been compressed, encrypted and authenticated, under a key that seals nothing else.
#pragma once

#include <array>
#include <memory>
#include <string>
#include <string_view>

#include "base/result.h"

namespace airlock::snapshot {

using Key = std::array<char, 32>;

// The most that a box is longer than its content.
inline constexpr size_t kBoxOverhead = 17;

// HMAC-SHA-256. Each use has a `label` of its own, so that no chosen content has a key for its id.
Key keyed_hash(std::string_view key, std::string_view label, std::string_view message);

// Keeps its buffers from one box to the next. For one thread at a time.
class Boxer {
 public:
  Boxer();
  ~Boxer();

  // Appends the box to `out`. The nonce is fixed, so `key` must never be used to seal again.
  void seal(const Key& key, std::string_view content, std::string& out);

  // The content, which lasts until the next call. An error's message reads on from the name of the box.
  Result<std::string_view> open(const Key& key, std::string_view box, size_t most_bytes);

  // Cheaper than opening it.
  bool is_authentic(const Key& key, std::string_view box);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace airlock::snapshot
