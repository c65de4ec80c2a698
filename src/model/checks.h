// Checks that the rules of several values share. Each error names `field`.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "base/result.h"

namespace airlock {

// At most `most` bytes, none of them NUL. `part` says which part of the field this is, as in "keys".
Result<> check_text(std::string_view field, std::string_view text, size_t most, std::string_view part = "");

Result<> check_range(std::string_view field, int64_t value, int64_t least, int64_t most);

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_lower_hex(char c) { return is_digit(c) || (c >= 'a' && c <= 'f'); }
constexpr bool is_control(char c) { return static_cast<unsigned char>(c) < 0x20 || c == 0x7F; }
constexpr bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
constexpr bool is_word(char c) { return is_letter(c) || is_digit(c) || c == '_'; }

// `prefix` and 64 lower-case hex digits.
constexpr bool is_secret(std::string_view text, std::string_view prefix) {
  return text.starts_with(prefix) && text.size() == prefix.size() + 64 &&
         std::ranges::all_of(text.substr(prefix.size()), is_lower_hex);
}

// The enumerator whose place in `names` holds `name`.
template <typename Enum, size_t kCount>
std::optional<Enum> parse_enum(const std::array<std::string_view, kCount>& names, std::string_view name) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) return std::nullopt;
  return static_cast<Enum>(found - names.begin());
}

}  // namespace airlock
