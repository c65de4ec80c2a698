#include "base/id.h"

#include <algorithm>

#include "base/crypto.h"

namespace airlock {

Uuid Uuid::random() {
  Uuid id;
  std::ranges::copy(random_bytes(id.bytes.size()), id.bytes.begin());
  return id;
}

std::optional<Uuid> Uuid::parse_hex(std::string_view digits) {
  Uuid id;
  const auto decoded = from_hex(digits);
  if (!decoded || decoded->size() != id.bytes.size()) return std::nullopt;
  std::ranges::copy(*decoded, id.bytes.begin());
  return id;
}

std::optional<Uuid> Uuid::parse(std::string_view hyphenated) {
  std::string digits{hyphenated};
  std::erase(digits, '-');
  const auto id = parse_hex(digits);
  if (!id || id->text() != hyphenated) return std::nullopt;
  return id;
}

std::string Uuid::hex() const { return to_hex({bytes.data(), bytes.size()}); }

std::string Uuid::text() const {
  std::string text = hex();
  for (const size_t position : {8, 13, 18, 23}) text.insert(position, 1, '-');
  return text;
}

}  // namespace airlock
