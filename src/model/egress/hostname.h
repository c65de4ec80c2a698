// A host's name in its one spelling: ASCII, lower case, no trailing dot. DNS, TLS, HTTP and credentials all
// compare these, and nothing else.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/result.h"

namespace airlock::egress {

class Hostname {
 public:
  // As a program sends it: labels of 1 to 63 letters, digits, '-' and '_', 253 bytes in all, in either case,
  // with at most one trailing dot. Nothing whose last label is a number, decimal or hex, is a name: resolvers
  // take those for addresses.
  static std::optional<Hostname> parse(std::string_view text);

  // As a person types it: also with spaces around it, or in another script. An error says what to write.
  // Defined in typed_hostname.cc, so that the gateway does not carry the Unicode tables.
  static Result<Hostname> from_typed(std::string_view text);

  const std::string& text() const { return text_; }

  // At any depth, on whole labels. No name is below itself.
  bool is_below(const Hostname& parent) const;

  auto operator<=>(const Hostname&) const = default;

 private:
  explicit Hostname(std::string text) : text_{std::move(text)} {}

  std::string text_;
};

}  // namespace airlock::egress
