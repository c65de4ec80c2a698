#include "model/template_ref.h"

#include "model/checks.h"

namespace airlock {
namespace {

constexpr std::string_view kField = "template";
constexpr size_t kMostBytes = 384;
constexpr std::string_view kNameShape = "1 to 255 letters, digits, '.', '_' and '-'";
constexpr std::string_view kTagShape = "1 to 128 letters, digits, '_' and, past the first, '.' and '-'";

bool is_label(std::string_view text, size_t most) {
  return !text.empty() && text.size() <= most &&
         std::ranges::all_of(text, [](char c) { return is_word(c) || c == '.' || c == '-'; });
}

bool is_name(std::string_view text) { return is_label(text, 255) && text != "." && text != ".."; }
bool is_tag(std::string_view text) { return is_label(text, 128) && is_word(text[0]); }

bool is_digest_prefix(std::string_view text) {
  if (!text.starts_with("sha256:") && !text.starts_with("blake3:")) return false;
  const auto hex = text.substr(text.find(':') + 1);
  return hex.size() >= 12 && hex.size() <= 64 && std::ranges::all_of(hex, is_lower_hex);
}

bool matches(const TemplateRef& reference, const Template& candidate) {
  if (!answers_to(candidate, reference.name)) return false;
  if (reference.digest_prefix.empty()) return reference.tag == kLatestTag;
  return candidate.digest.starts_with(reference.digest_prefix);
}

}  // namespace

Result<TemplateRef> TemplateRef::parse(std::string_view text) {
  TRY(check_text(kField, text, kMostBytes));
  const std::string name{text.substr(0, text.find_first_of(":@"))};
  if (!is_name(name)) return invalid_field(kField, fmt::format("must start with a name of {}", kNameShape));
  if (name.size() == text.size()) return TemplateRef{.name = name, .tag = std::string{kLatestTag}};

  const std::string rest{text.substr(name.size() + 1)};
  if (text[name.size()] == '@') {
    if (is_digest_prefix(rest)) return TemplateRef{.name = name, .digest_prefix = rest};
    return invalid_field(kField, "must have sha256: or blake3: and 12 to 64 lower-case hex digits after '@'");
  }
  if (is_tag(rest)) return TemplateRef{.name = name, .tag = rest};
  return invalid_field(kField, fmt::format("must have a tag of {}", kTagShape));
}

Result<> validate_template_name(std::string_view field, std::string_view name) {
  if (is_name(name)) return {};
  return invalid_field(field, fmt::format("must be {}", kNameShape));
}

Result<> validate_tag(std::string_view field, std::string_view tag) {
  if (is_tag(tag)) return {};
  return invalid_field(field, fmt::format("must have {}", kTagShape));
}

bool answers_to(const Template& candidate, std::string_view name) {
  return candidate.name == name || std::ranges::find(candidate.aliases, name) != candidate.aliases.end();
}

Result<Template> resolve_template(std::string_view reference, std::span<const Template> templates) {
  TRY(const auto parsed, TemplateRef::parse(reference));
  for (const Template& candidate : templates) {
    if (matches(parsed, candidate)) return candidate;
  }
  return unknown_template(reference, templates, {});
}

Failure unknown_template(std::string_view reference, std::span<const Template> templates,
                         std::span<const std::string> others) {
  std::string list;
  const auto add = [&](std::string_view entry) { list.append(list.empty() ? "" : ", ").append(entry); };
  for (const Template& entry : templates) {
    add(fmt::format("{}:{}", entry.name, kLatestTag));
    for (const std::string& alias : entry.aliases) add(fmt::format("{}:{}", alias, kLatestTag));
  }
  for (const std::string& other : others.first(std::min(others.size(), kMostListedTemplates))) add(other);
  if (others.size() > kMostListedTemplates) add("and more");
  return invalid_field(
      kField, fmt::format("{} does not exist; there are: {}", reference, list.empty() ? "none" : list));
}

}  // namespace airlock
