#include "model/template_ref.h"

#include "model/checks.h"

namespace airlock {
namespace {

constexpr std::string_view kField = "template";
constexpr std::string_view kLatest = "latest";
constexpr size_t kMostBytes = 384;

bool is_label(std::string_view text, size_t most) {
  return !text.empty() && text.size() <= most &&
         std::ranges::all_of(text, [](char c) { return is_word(c) || c == '.' || c == '-'; });
}

bool is_digest_prefix(std::string_view text) {
  if (!text.starts_with("sha256:") && !text.starts_with("blake3:")) return false;
  const auto hex = text.substr(text.find(':') + 1);
  return hex.size() >= 12 && hex.size() <= 64 && std::ranges::all_of(hex, is_lower_hex);
}

bool matches(const TemplateRef& reference, const Template& candidate) {
  const bool named = candidate.name == reference.name ||
                     std::ranges::find(candidate.aliases, reference.name) != candidate.aliases.end();
  if (!named) return false;
  if (reference.digest_prefix.empty()) return reference.tag == kLatest;
  return candidate.digest.starts_with(reference.digest_prefix);
}

std::string list_of(std::span<const Template> templates) {
  std::string list;
  for (const Template& entry : templates) {
    list += fmt::format("{}{}:{}", list.empty() ? "" : ", ", entry.name, kLatest);
    for (const std::string& alias : entry.aliases) list += fmt::format(", {}:{}", alias, kLatest);
  }
  return list.empty() ? "none" : list;
}

}  // namespace

Result<TemplateRef> TemplateRef::parse(std::string_view text) {
  TRY(check_text(kField, text, kMostBytes));
  const std::string name{text.substr(0, text.find_first_of(":@"))};
  if (!is_label(name, 255) || name == "." || name == "..") {
    return invalid_field(kField, "must start with a name of 1 to 255 letters, digits, '.', '_' and '-'");
  }
  if (name.size() == text.size()) return TemplateRef{.name = name, .tag = std::string{kLatest}};

  const std::string rest{text.substr(name.size() + 1)};
  if (text[name.size()] == '@') {
    if (is_digest_prefix(rest)) return TemplateRef{.name = name, .digest_prefix = rest};
    return invalid_field(kField, "must have sha256: or blake3: and 12 to 64 lower-case hex digits after '@'");
  }
  if (is_label(rest, 128) && is_word(rest[0])) return TemplateRef{.name = name, .tag = rest};
  return invalid_field(kField,
                       "must have a tag of 1 to 128 letters, digits, '_' and, past the first, '.' and '-'");
}

Result<Template> resolve_template(std::string_view reference, std::span<const Template> templates) {
  TRY(const auto parsed, TemplateRef::parse(reference));
  for (const Template& candidate : templates) {
    if (matches(parsed, candidate)) return candidate;
  }
  return invalid_field(kField,
                       fmt::format("{} does not exist; there are: {}", reference, list_of(templates)));
}

}  // namespace airlock
