// The headers that a policy may set.
#include <algorithm>
#include <array>
#include <cstddef>
#include <string>
#include <string_view>

#include "model/checks.h"
#include "model/egress/ascii.h"
#include "model/egress/compile.h"
#include "model/egress/enforceable.h"
#include "model/egress/spelling.h"

namespace airlock::egress {
namespace {

constexpr size_t kLongestHeader = 128;

// These route or frame a request, end at the next hop, or are set by the gateway.
constexpr auto kReservedHeaders = std::to_array<std::string_view>(
    {"accept-encoding", "connection", "content-length", "expect", "host", "http2-settings", "keep-alive",
     "sec-websocket-extensions", "sec-websocket-key", "sec-websocket-version", "space-credential", "te",
     "trailer", "transfer-encoding", "upgrade"});
constexpr auto kReservedPrefixes = std::to_array<std::string_view>({"proxy-", "x-airlock-", "x-space-"});

Result<> check_headers(std::span<const HeaderTemplates::Header> headers, std::string_view field) {
  for (size_t i = 0; i < headers.size(); ++i) {
    const auto& [name, value] = headers[i];
    const std::string place = item_of(field, i);
    TRY(blame(member_of(place, "name"), check_header_name(name)));
    const auto is_namesake = [&](const auto& other) { return equal_but_for_case(other.name, name); };
    if (std::ranges::any_of(headers.first(i), is_namesake))
      return invalid_field(member_of(place, "name"), "is set twice in one rule");
    TRY(blame(member_of(place, "value"), check_header_value(value)));
  }
  return {};
}

}  // namespace

Result<> check_header_name(std::string_view name) {
  const auto is_token = [](char c) { return is_word(c) || std::string_view{"!#$%&'*+-.^`|~"}.contains(c); };
  if (name.empty() || name.size() > kLongestHeader || !std::ranges::all_of(name, is_token)) {
    return fail(Code::kInvalid, "must be a header's name such as X-Api-Key, of at most {} bytes",
                kLongestHeader);
  }
  const std::string lower = lowered(name);
  if (std::ranges::find(kReservedHeaders, lower) != kReservedHeaders.end() ||
      std::ranges::any_of(kReservedPrefixes,
                          [&](std::string_view prefix) { return lower.starts_with(prefix); })) {
    return fail(Code::kInvalid, "cannot be {}, which is for carrying a request and not for its origin", name);
  }
  return {};
}

Result<> check_header_value(std::span<const ValuePart> value) {
  size_t size = 0;
  for (const auto& [is_secret, text] : value) {
    if (is_secret) TRY(check_secret_name(text, "has a secret whose name"));
    if (std::ranges::any_of(text, is_control))
      return fail(Code::kInvalid, "must be one line, with no control character");
    size += text.size();
  }
  if (size <= kLongestHeaderValue && value.size() <= kMostValueParts) return {};
  return fail(Code::kInvalid, "must be at most {} bytes, in at most {} parts", kLongestHeaderValue,
              kMostValueParts);
}

Result<> check_header_rules(const Document& document, const Policy& policy, std::string_view field) {
  const auto& rules = document.header_rules;
  const std::string list = member_of(field, "egress.header_rules");
  for (size_t i = 0; i < rules.size(); ++i) {
    const std::string place = item_of(list, i);
    if (&*std::ranges::find(rules, rules[i].target, &HeaderTemplates::target) != &rules[i])
      return invalid_field(place, "is for the same names as an earlier rule");
    TRY(check_headers(rules[i].headers, member_of(place, "headers")));
    if (!rules[i].headers.empty())
      TRY(blame(place, check_is_terminated(policy, rules[i].target, kHeaderRulePort)));
  }
  return {};
}

}  // namespace airlock::egress
