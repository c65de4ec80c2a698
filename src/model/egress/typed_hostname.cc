#include <idn2.h>

#include <algorithm>
#include <memory>
#include <string>
#include <utility>

#include "base/text.h"
#include "model/egress/address.h"
#include "model/egress/ascii.h"
#include "model/egress/hostname.h"

namespace airlock::egress {
namespace {

constexpr size_t kLongestTyped = 1024;  // Four bytes for each that a name may have.

// Not transitional, as in browsers and curl: "faß.example" and "fass.example" are two hosts.
Result<std::string> to_ascii(const std::string& name) {
  if (std::ranges::all_of(name, is_ascii) || name.contains('\0') || name.size() > kLongestTyped) return name;
  char* raw = nullptr;
  const int status = idn2_to_ascii_8z(name.c_str(), &raw, IDN2_NFC_INPUT | IDN2_NONTRANSITIONAL);
  const std::unique_ptr<char, decltype(&idn2_free)> ascii{raw, idn2_free};
  if (status != IDN2_OK) {
    return fail(Code::kInvalid, "is not a valid international name ({}): write its xn-- form",
                idn2_strerror(status));
  }
  return std::string{ascii.get()};
}

}  // namespace

Result<Hostname> Hostname::from_typed(std::string_view text) {
  TRY(const std::string ascii, to_ascii(std::string{trim(text)}));
  if (auto name = parse(trim(ascii))) return *std::move(name);
  if (Address::parse(ascii))
    return fail(Code::kInvalid, "must be a name such as example.com, not an address");
  if (ascii.find_first_of(":/") != std::string::npos) {
    return fail(Code::kInvalid, "must be only a name such as example.com, with no scheme, port or path");
  }
  return fail(Code::kInvalid,
              "must be a name such as example.com: at most 253 bytes, in labels of 1 to 63 letters, digits, "
              "'-' and '_', of which the last is not a number");
}

}  // namespace airlock::egress
