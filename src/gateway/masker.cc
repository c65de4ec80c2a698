#include "gateway/masker.h"

#include <algorithm>
#include <bit>

namespace airlock::gateway {

Masker::Masker(std::vector<std::string> secrets) : secrets_{std::move(secrets)} {
  std::erase_if(secrets_, [](const std::string& secret) { return secret.size() < kShortestMasked; });
  for (const std::string& secret : secrets_)
    longest_tail_ = std::max(longest_tail_, std::bit_ceil(secret.size()));
}

// `out` stands for `text` without its first `skipped` bytes.
void Masker::cover(std::string_view text, size_t skipped, std::string& out) const {
  for (const std::string& secret : secrets_) {
    for (size_t at = text.find(secret); at != std::string_view::npos; at = text.find(secret, at + 1)) {
      for (size_t i = std::max(at, skipped); i < at + secret.size(); ++i) out[i - skipped] = '*';
    }
  }
}

std::string_view Masker::feed(std::string_view piece) {
  if (secrets_.empty() || piece.empty()) return piece;
  const size_t passed_on = tail_.size() - held_.size();
  tail_ += piece;
  ready_.assign(held_).append(piece);
  cover(tail_, passed_on, ready_);

  tail_.erase(0, tail_.size() - std::min(tail_.size(), longest_tail_));
  if (const size_t line_end = tail_.rfind('\n'); line_end != std::string::npos) tail_.erase(0, line_end + 1);
  const size_t kept = std::min(tail_.size(), ready_.size());
  held_.assign(ready_, ready_.size() - kept);
  return std::string_view{ready_}.substr(0, ready_.size() - kept);
}

void Masker::mask(std::string& text) const {
  if (!secrets_.empty()) cover(std::string{text}, 0, text);
}

}  // namespace airlock::gateway
