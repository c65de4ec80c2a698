#include "model/checks.h"

namespace airlock {

Result<> check_text(std::string_view field, std::string_view text, size_t most, std::string_view part) {
  const std::string subject = part.empty() ? "" : fmt::format("{} ", part);
  if (text.size() > most)
    return invalid_field(field, fmt::format("{}must be at most {} bytes", subject, most));
  if (text.contains('\0')) return invalid_field(field, fmt::format("{}must not contain NUL", subject));
  return {};
}

Result<> check_range(std::string_view field, int64_t value, int64_t least, int64_t most) {
  if (value >= least && value <= most) return {};
  return invalid_field(field, fmt::format("must be from {} to {}", least, most));
}

}  // namespace airlock
