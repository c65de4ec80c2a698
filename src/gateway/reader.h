// Takes big-endian fields off the front of untrusted bytes.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace airlock::gateway {

// Reading past the end gives zeros and empty strings, and is remembered: check ok() once, at the end.
class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_{bytes} {}

  bool ok() const { return ok_; }
  std::string_view rest() const { return rest_; }

  std::string_view bytes(size_t count) {
    ok_ = ok_ && count <= rest_.size();
    const std::string_view taken = ok_ ? rest_.substr(0, count) : "";
    rest_.remove_prefix(ok_ ? count : rest_.size());
    return taken;
  }

  uint32_t number(size_t width) {
    uint32_t value = 0;
    for (const char byte : bytes(width)) value = value << 8U | static_cast<uint8_t>(byte);
    return value;
  }

  // As many bytes as the number before them says.
  std::string_view counted(size_t width) { return bytes(number(width)); }

 private:
  std::string_view rest_;
  bool ok_ = true;
};

inline void append_number(std::string& out, size_t value, size_t width) {
  while (width-- > 0) out.push_back(static_cast<char>(value >> (8 * width)));
}

}  // namespace airlock::gateway
