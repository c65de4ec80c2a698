#include "model/environment.h"

#include "model/checks.h"

namespace airlock {

Result<> validate(const Environment& env) {
  constexpr std::string_view kField = "env";
  if (env.size() > 256) return invalid_field(kField, "must have at most 256 entries");
  size_t total = 0;
  for (const auto& [key, value] : env) {
    if (key.empty() || key.contains('='))
      return invalid_field(kField, "keys must not be empty or contain '='");
    TRY(check_text(kField, key, 128, "keys"));
    TRY(check_text(kField, value, 8192, "values"));
    total += key.size() + value.size();
  }
  if (total > 65536) return invalid_field(kField, "must be at most 65536 bytes in all");
  return {};
}

}  // namespace airlock
