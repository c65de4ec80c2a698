#include "snapshot/s3/request.h"

#include <fmt/core.h>

#include <charconv>

namespace airlock::snapshot::s3 {
namespace {

std::string escape(std::string_view text, std::string_view kept_marks = "-._~") {
  std::string escaped;
  for (const char c : text) {
    if ((c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
        kept_marks.contains(c)) {
      escaped += c;
    } else {
      escaped += fmt::format("%{:02X}", static_cast<unsigned char>(c));
    }
  }
  return escaped;
}

}  // namespace

std::string escape_path(std::string_view path) { return escape(path, "-._~/"); }

std::string encode_fields(const Fields& fields) {
  std::string text;
  for (const auto& [name, value] : fields) {
    text += fmt::format("{}{}={}", text.empty() ? "" : "&", escape(name), escape(value));
  }
  return text;
}

std::string unescape(std::string_view text) {
  std::string plain;
  for (size_t i = 0; i < text.size(); ++i) {
    auto byte = static_cast<unsigned char>(text[i]);
    if (unsigned char escaped = 0; byte == '%' && i + 2 < text.size()) {
      const char* const end = &text[i + 2] + 1;
      if (std::from_chars(&text[i + 1], end, escaped, 16).ptr == end) {
        byte = escaped;
        i += 2;
      }
    }
    plain += static_cast<char>(byte);
  }
  return plain;
}

}  // namespace airlock::snapshot::s3
