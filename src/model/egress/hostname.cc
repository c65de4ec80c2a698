#include "model/egress/hostname.h"

#include <algorithm>
#include <utility>

#include "model/checks.h"
#include "model/egress/ascii.h"

namespace airlock::egress {
namespace {

constexpr size_t kLongestName = 253;
constexpr size_t kLongestLabel = 63;

bool is_number(std::string_view label) {
  if (label.starts_with("0x")) return std::ranges::all_of(label.substr(2), is_lower_hex);
  return std::ranges::all_of(label, is_digit);
}

}  // namespace

std::optional<Hostname> Hostname::parse(std::string_view text) {
  if (text.ends_with('.')) text.remove_suffix(1);
  if (text.size() > kLongestName) return std::nullopt;

  size_t label = 0;  // The length of the current one.
  for (const char c : text) {
    if (c == '.' && label > 0) {
      label = 0;
    } else if ((!is_word(c) && c != '-') || ++label > kLongestLabel) {
      return std::nullopt;
    }
  }
  std::string name = lowered(text);
  if (label == 0 || is_number(std::string_view{name}.substr(name.size() - label))) return std::nullopt;
  return Hostname{std::move(name)};
}

bool Hostname::is_below(const Hostname& parent) const {
  return text_.size() > parent.text_.size() && text_.ends_with(parent.text_) &&
         text_[text_.size() - parent.text_.size() - 1] == '.';
}

}  // namespace airlock::egress
