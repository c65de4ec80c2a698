#include "base/text.h"

#include <fmt/core.h>

#include <bit>

namespace airlock {
namespace {

struct Character {
  char32_t code = 0;
  size_t length = 0;
};

// The first character of `bytes`, unless it is cut short, overlong, a surrogate or out of range.
std::optional<Character> first_character(std::string_view bytes) {
  const auto lead = static_cast<unsigned char>(bytes.front());
  const auto length = static_cast<size_t>(std::countl_one(lead));
  if (length == 0) return Character{.code = lead, .length = 1};
  if (length == 1 || length > 4 || length > bytes.size()) return std::nullopt;
  char32_t code = lead & (0x7FU >> length);
  for (const char byte : bytes.substr(1, length - 1)) {
    if ((byte & 0xC0) != 0x80) return std::nullopt;
    code = (code << 6) | (byte & 0x3F);
  }
  const char32_t least = length == 2 ? 0x80 : length == 3 ? 0x800 : 0x10000;
  if (code < least || code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF)) return std::nullopt;
  return Character{.code = code, .length = length};
}

bool steers_display(char32_t code) {
  return code < 0x20 || (code >= 0x7F && code <= 0x9F) || (code >= 0x2028 && code <= 0x202E) ||
         (code >= 0x2066 && code <= 0x2069);
}

}  // namespace

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  const size_t first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kSpace) - first + 1);
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  for (size_t end = text.find(separator); end != std::string_view::npos; end = text.find(separator)) {
    pieces.push_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  pieces.push_back(text);
  return pieces;
}

std::string to_valid_utf8(std::string_view bytes) {
  std::string text;
  while (!bytes.empty()) {
    const auto character = first_character(bytes);
    text += character ? bytes.substr(0, character->length) : "\uFFFD";
    bytes.remove_prefix(character ? character->length : 1);
  }
  return text;
}

std::string printable(std::string_view bytes) {
  std::string text;
  while (!bytes.empty()) {
    const auto character = first_character(bytes);
    const bool safe = character && !steers_display(character->code);
    const size_t length = safe ? character->length : 1;
    text += safe ? std::string{bytes.substr(0, length)}
                 : fmt::format("\\x{:02x}", static_cast<unsigned char>(bytes.front()));
    bytes.remove_prefix(length);
  }
  return text;
}

}  // namespace airlock
