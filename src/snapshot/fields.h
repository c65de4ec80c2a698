// The fields that the stored format is made of: little-endian numbers, fixed runs of bytes, and counted text.
#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>

namespace airlock::snapshot {

template <size_t N>
std::string_view view_of(const std::array<char, N>& bytes) {
  return {bytes.data(), N};
}

template <std::unsigned_integral Number>
void put_field(std::string& out, Number number) {
  for (size_t i = 0; i < sizeof number; ++i) out += static_cast<char>(number >> (8 * i));
}

template <size_t N>
void put_field(std::string& out, const std::array<char, N>& bytes) {
  out += view_of(bytes);
}

inline void put_field(std::string& out, std::string_view text) {
  put_field(out, static_cast<uint32_t>(text.size()));
  out += text;
}

template <typename... Fields>
void put_fields(std::string& out, const Fields&... fields) {
  (put_field(out, fields), ...);
}

class FieldReader {
 public:
  explicit FieldReader(std::string_view bytes) : rest_{bytes} {}

  // False if the bytes end too soon.
  template <typename... Fields>
  [[nodiscard]] bool take(Fields&... fields) {
    return (take_one(fields) && ...);
  }

  bool at_end() const { return rest_.empty(); }

 private:
  template <size_t N>
  bool take_one(std::array<char, N>& bytes) {
    if (rest_.size() < N) return false;
    rest_.remove_prefix(rest_.copy(bytes.data(), N));
    return true;
  }

  template <std::unsigned_integral Number>
  bool take_one(Number& number) {
    std::array<char, sizeof number> bytes{};
    if (!take_one(bytes)) return false;
    uint64_t sum = 0;
    for (size_t i = 0; i < bytes.size(); ++i)
      sum |= uint64_t{static_cast<unsigned char>(bytes[i])} << (8 * i);
    number = static_cast<Number>(sum);
    return true;
  }

  bool take_one(std::string& text) {
    uint32_t size = 0;
    if (!take_one(size) || rest_.size() < size) return false;
    text = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return true;
  }

  std::string_view rest_;
};

}  // namespace airlock::snapshot
