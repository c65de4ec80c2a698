// Identifiers: 128 random bits, with a type for each kind of thing that they name.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "base/result.h"

namespace airlock {

struct Uuid {
  static Uuid random();
  static std::optional<Uuid> parse(std::string_view hyphenated);
  static std::optional<Uuid> parse_hex(std::string_view digits);

  std::string text() const;  // 8-4-4-4-12.
  std::string hex() const;   // 32 digits.
  auto operator<=>(const Uuid&) const = default;

  std::array<char, 16> bytes{};
};

// `Kind::kPrefix` starts the text form, as in "sbx_" followed by a UUID.
template <typename Kind>
struct Id {
  static Id random() { return {Uuid::random()}; }

  static Result<Id> parse(std::string_view text) {
    if (text.starts_with(Kind::kPrefix)) {
      if (const auto parsed = Uuid::parse(text.substr(Kind::kPrefix.size()))) return Id{*parsed};
    }
    return fail(Code::kInvalid, "must be {} followed by a UUID", Kind::kPrefix);
  }

  std::string text() const { return std::string{Kind::kPrefix} + uuid.text(); }
  auto operator<=>(const Id&) const = default;

  Uuid uuid;
};

}  // namespace airlock
