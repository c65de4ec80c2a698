#include "store/postgres/spelling.h"

#include <algorithm>

#include "base/text.h"

namespace airlock::store::postgres {
namespace {

constexpr char kSpelledOut = '\x01';
constexpr unsigned kStandInForNul = 0x100;

bool can_stay(std::string_view bytes) {
  if (bytes.starts_with(kSpelledOut) || bytes.contains('\0')) return false;
  const auto is_ascii = [](char byte) { return static_cast<unsigned char>(byte) < 0x80; };
  return std::ranges::all_of(bytes, is_ascii) || to_valid_utf8(bytes) == bytes;
}

void replace_all(std::string& text, std::string_view from, std::string_view to) {
  for (size_t at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
}

}  // namespace

std::string to_stored_text(std::string_view bytes) {
  if (can_stay(bytes)) return std::string{bytes};
  std::string text{kSpelledOut};
  for (const char byte : bytes) {
    const unsigned code = byte == '\0' ? kStandInForNul : static_cast<unsigned char>(byte);
    if (code >= 0x80) text += static_cast<char>(0xC0 | (code >> 6));
    text += static_cast<char>(code < 0x80 ? code : 0x80 | (code & 0x3F));
  }
  return text;
}

std::string from_stored_text(std::string_view text) {
  if (!text.starts_with(kSpelledOut)) return std::string{text};
  std::string bytes;
  for (size_t i = 1; i < text.size(); ++i) {
    unsigned code = static_cast<unsigned char>(text[i]);
    if (code >= 0x80 && ++i < text.size()) code = (code << 6) | (static_cast<unsigned char>(text[i]) & 0x3FU);
    bytes += static_cast<char>(code & 0xFF);
  }
  return bytes;
}

std::string with_numbered_marks(std::string_view sql) {
  std::string text;
  bool is_quoted = false;
  int marks = 0;
  for (size_t i = 0; i < sql.size(); ++i) {
    if (sql[i] == '\'') is_quoted = !is_quoted;
    const bool is_mark = sql[i] == '?' && !is_quoted;
    const bool has_number = i + 1 < sql.size() && sql[i + 1] >= '0' && sql[i + 1] <= '9';
    text += is_mark ? '$' : sql[i];
    if (is_mark && !has_number) text += std::to_string(++marks);
  }
  return text;
}

std::string with_own_types(std::string_view step) {
  std::string text{step};
  replace_all(text, " TEXT", R"( TEXT COLLATE "C")");
  replace_all(text, " BLOB", " BYTEA");
  return text;
}

}  // namespace airlock::store::postgres
