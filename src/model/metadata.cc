#include "model/metadata.h"

#include "model/checks.h"

namespace airlock {

std::string text_of(const MetadataValue& value) {
  return std::visit([](const auto& held) { return fmt::format("{}", held); }, value);
}

Result<> validate(const Metadata& metadata) {
  constexpr std::string_view kField = "metadata";
  if (metadata.size() > 64) return invalid_field(kField, "must have at most 64 entries");
  size_t total = 0;
  for (const auto& [key, value] : metadata) {
    const std::string text = text_of(value);
    TRY(check_text(kField, key, 128, "keys"));
    TRY(check_text(kField, text, 1024, "values"));
    total += key.size() + text.size();
  }
  if (total > 16384) return invalid_field(kField, "must be at most 16384 bytes in all");
  return {};
}

}  // namespace airlock
