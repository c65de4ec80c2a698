// Replaces secrets in a stream with as many '*', so that no length changes.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/units.h"

namespace airlock::gateway {

// A secret that is shorter would be found in any text.
inline constexpr size_t kShortestMasked = 4;

// A sender that is silent for this long may be waiting for an answer to what is held back.
inline constexpr Duration kPause = 20ms;

// The end of each piece is held back until the next shows whether a secret begins there: its last line, up
// to the length of a secret. That must not depend on how like a secret those bytes are, or a guest that has
// its guesses echoed could learn one byte by byte.
class Masker {
 public:
  Masker() = default;
  explicit Masker(std::vector<std::string> secrets);  // None has a line break.

  // What can be passed on now. It lasts until the next call, or is `piece` itself.
  std::string_view feed(std::string_view piece);

  // What is held back, at the end of the stream or in a pause. If a secret then goes on, its rest is masked.
  std::string let_go() { return std::exchange(held_, {}); }
  bool holds_back() const { return !held_.empty(); }

  // For a text that is whole, and no part of the stream.
  void mask(std::string& text) const;

 private:
  void cover(std::string_view text, size_t skipped, std::string& out) const;

  std::vector<std::string> secrets_;
  size_t longest_tail_ = 128;  // Rounded up, so that it does not tell a secret's length.
  std::string tail_;           // The last bytes as they came.
  std::string held_;           // Those of them that were not passed on, masked.
  std::string ready_;
};

}  // namespace airlock::gateway
