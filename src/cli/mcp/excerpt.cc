#include "cli/mcp/excerpt.h"

#include <fmt/core.h>

#include <bit>

#include "base/text.h"

namespace airlock::cli::mcp {

void Excerpt::append(std::string_view bytes) {
  const std::string_view first = bytes.substr(0, each_end_ - head_.size());
  head_ += first;
  tail_ += bytes.substr(first.size());
  const size_t excess = tail_.size() - std::min(tail_.size(), each_end_);
  tail_.erase(0, excess);
  left_out_ += excess;
}

std::string Excerpt::text() const {
  if (left_out_ == 0) return to_valid_utf8(head_ + tail_);
  return to_valid_utf8(fmt::format("{}\n[{} bytes are left out]\n{}", head_, left_out_, tail_));
}

std::string_view whole_characters(std::string_view bytes) {
  for (size_t taken = 1; taken <= std::min<size_t>(bytes.size(), 3); ++taken) {
    const size_t length = std::countl_one(static_cast<uint8_t>(bytes[bytes.size() - taken]));
    if (length != 1) return length > taken ? bytes.substr(0, bytes.size() - taken) : bytes;
  }
  return bytes;
}

std::string_view image_type(std::string_view start) {
  if (start.starts_with("\x89PNG\r\n\x1A\n")) return "image/png";
  if (start.starts_with("\xFF\xD8\xFF")) return "image/jpeg";
  if (start.starts_with("GIF87a") || start.starts_with("GIF89a")) return "image/gif";
  if (start.starts_with("RIFF") && start.size() > 8 && start.substr(8).starts_with("WEBP"))
    return "image/webp";
  return {};
}

}  // namespace airlock::cli::mcp
