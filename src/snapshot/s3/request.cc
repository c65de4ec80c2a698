#include "snapshot/s3/request.h"

#include <fmt/core.h>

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

}  // namespace airlock::snapshot::s3
