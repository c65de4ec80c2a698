#include "api/e2b/placeholders.h"

namespace airlock::api::e2b {
namespace {

constexpr std::string_view kPlaceholder = "${e2b.";
constexpr std::string_view kSecret = "${e2b.secrets.";
constexpr std::string_view kIdentity = "${e2b.identity.";

}  // namespace

Result<std::vector<egress::ValuePart>> parse_placeholders(std::string_view text) {
  std::vector<egress::ValuePart> parts;
  while (!text.empty()) {
    if (const std::string_view plain = text.substr(0, text.find(kPlaceholder)); !plain.empty()) {
      parts.push_back({.text = std::string{plain}});
      text.remove_prefix(plain.size());
      continue;
    }
    if (text.starts_with(kIdentity))
      return fail(Code::kInvalid, "has a workload identity token, which is not supported: use a secret");
    const size_t end = text.find('}');
    if (!text.starts_with(kSecret) || end == std::string_view::npos)
      return fail(Code::kInvalid, "has a placeholder that is not of the form {}NAME}}", kSecret);
    parts.push_back({.is_secret = true, .text = std::string{text.substr(0, end).substr(kSecret.size())}});
    text.remove_prefix(end + 1);
  }
  return parts;
}

std::string with_placeholders(std::span<const egress::ValuePart> parts) {
  std::string value;
  for (const auto& [is_secret, text] : parts)
    value += is_secret ? fmt::format("{}{}}}", kSecret, text) : text;
  return value;
}

}  // namespace airlock::api::e2b
