// As much of a guest's bytes as is worth showing to a model.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace airlock::cli::mcp {

// The start and the end of a stream of any length.
class Excerpt {
 public:
  explicit Excerpt(size_t each_end) : each_end_{each_end} {}

  void append(std::string_view bytes);
  std::string text() const;  // Valid UTF-8, which says how much is left out.

 private:
  size_t each_end_;
  std::string head_;
  std::string tail_;
  uint64_t left_out_ = 0;
};

// Without the first bytes of a UTF-8 character whose rest is missing.
std::string_view whole_characters(std::string_view bytes);

// "image/png" or the like for a file that begins so; else empty.
std::string_view image_type(std::string_view start);

}  // namespace airlock::cli::mcp
