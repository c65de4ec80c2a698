// Replaces secrets in a stream with as many '*', so that no length changes.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace airlock::gateway {

// A secret that is shorter would be found in any text.
inline constexpr size_t kShortestMasked = 4;

// A piece that ends in the first bytes of a secret is held back from there, until the next shows what they
// are. Fewer than kShortestMasked are let through, or a conversation would stall on every chance letter; if
// the secret then follows, the rest of it is masked.
class Masker {
 public:
  Masker() = default;
  explicit Masker(std::vector<std::string> secrets);

  // What can be passed on now. It lasts until the next call, or is `piece` itself.
  std::string_view feed(std::string_view piece);
  std::string finish();

  // For a text that is whole, and no part of the stream.
  void mask(std::string& text) const;

 private:
  void cover(std::string_view text, size_t skipped, std::string& out) const;
  size_t longest_beginning(std::string_view text) const;

  std::vector<std::string> secrets_;
  std::string tail_;  // The last bytes as they came, if a secret may begin with them.
  std::string held_;
  std::string ready_;
};

}  // namespace airlock::gateway
