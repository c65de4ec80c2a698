#include "gateway/masker.h"

#include <algorithm>
#include <utility>

namespace airlock::gateway {

Masker::Masker(std::vector<std::string> secrets) : secrets_{std::move(secrets)} {
  std::erase_if(secrets_, [](const std::string& secret) { return secret.size() < kShortestMasked; });
}

// `out` stands for `text` without its first `skipped` bytes.
void Masker::cover(std::string_view text, size_t skipped, std::string& out) const {
  for (const std::string& secret : secrets_) {
    for (size_t at = text.find(secret); at != std::string_view::npos; at = text.find(secret, at + 1)) {
      for (size_t i = std::max(at, skipped); i < at + secret.size(); ++i) out[i - skipped] = '*';
    }
  }
}

// The most bytes at the end of `text` that begin a secret, and are not all of it.
size_t Masker::longest_beginning(std::string_view text) const {
  size_t longest = 0;
  for (const std::string& secret : secrets_) {
    for (size_t size = std::min(text.size(), secret.size() - 1); size > longest; --size) {
      if (secret.starts_with(text.substr(text.size() - size))) longest = size;
    }
  }
  return longest;
}

std::string_view Masker::feed(std::string_view piece) {
  if (secrets_.empty()) return piece;
  const size_t passed_on = tail_.size() - held_.size();
  tail_ += piece;
  ready_.assign(held_).append(piece);
  cover(tail_, passed_on, ready_);

  const size_t beginning = longest_beginning(tail_);
  tail_.erase(0, tail_.size() - beginning);
  const size_t kept = beginning < kShortestMasked ? 0 : std::min(beginning, ready_.size());
  held_.assign(ready_, ready_.size() - kept);
  return std::string_view{ready_}.substr(0, ready_.size() - kept);
}

std::string Masker::finish() {
  tail_.clear();
  return std::exchange(held_, {});
}

void Masker::mask(std::string& text) const {
  if (!secrets_.empty()) cover(std::string{text}, 0, text);
}

}  // namespace airlock::gateway
