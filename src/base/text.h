// Small operations on text.
#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace airlock {

std::string_view trim(std::string_view text);

// Keeps empty pieces. The pieces point into `text`.
std::vector<std::string_view> split(std::string_view text, char separator);

// The whole of `text` as a decimal number that fits.
template <typename Number>
std::optional<Number> parse_number(std::string_view text) {
  Number value{};
  const char* const last = std::to_address(text.end());
  const auto [end, error] = std::from_chars(std::to_address(text.begin()), last, value);
  if (error != std::errc{} || end != last) return std::nullopt;
  return value;
}

// Valid UTF-8, as JSON needs: each byte that is not becomes U+FFFD.
std::string to_valid_utf8(std::string_view bytes);

// Safe on one line of a terminal or a log: control characters, marks that reorder text and invalid bytes
// are spelled as \xNN.
std::string printable(std::string_view bytes);

}  // namespace airlock
