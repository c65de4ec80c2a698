#include "api/e2b/names.h"

#include <algorithm>

#include "base/text.h"
#include "model/checks.h"
#include "model/egress/ascii.h"
#include "model/template_ref.h"

namespace airlock::api::e2b {
namespace {

constexpr size_t kLongestName = 127;  // Two, and a colon, make a label.

bool is_name(std::string_view text, std::string_view others) {
  return !text.empty() && text.size() <= kLongestName &&
         std::ranges::all_of(text, [&](char c) { return is_word(c) || others.contains(c); });
}

}  // namespace

Result<TemplateName> TemplateName::parse(std::string_view field, std::string_view text) {
  const std::string lower = egress::lowered(text.substr(text.find('/') + 1));
  const auto parts = split(lower, ':');
  if (parts.size() > 2 || !is_name(parts.front(), "-") || !is_name(parts.back(), "-.")) {
    return invalid_field(field,
                         fmt::format("must be NAME or NAME:TAG, each of up to {} letters, digits, '_' and "
                                     "'-'; a tag may have dots too",
                                     kLongestName));
  }
  return TemplateName{.name = std::string{parts.front()},
                      .tag = parts.size() == 2 ? std::optional{std::string{parts.back()}} : std::nullopt};
}

std::string TemplateName::text() const {
  return fmt::format("{}:{}", name, tag.value_or(std::string{kDefaultTag}));
}

std::optional<SnapshotId> TemplateName::snapshot() const {
  const auto uuid = Uuid::parse_hex(name);
  return uuid && has_default_tag() ? std::optional{SnapshotId{*uuid}} : std::nullopt;
}

std::string TemplateName::template_ref() const {
  return has_default_tag() ? name : fmt::format("{}:{}", name, swap_tag(*tag));
}

std::string swap_tag(std::string_view tag) {
  if (tag == kLatestTag) return std::string{TemplateName::kDefaultTag};
  return std::string{tag == TemplateName::kDefaultTag ? kLatestTag : tag};
}

Result<std::vector<std::string>> read_tags(JsonView tags, std::string_view name) {
  std::vector<std::string> read;
  for (const JsonView item : tags.items()) {
    const std::string text = item.text();
    const auto parsed =
        TemplateName::parse("tags", text.contains(':') ? text : fmt::format("{}:{}", name, text));
    if (!parsed || parsed->name != name || !parsed->tag) {
      return invalid_field("tags", fmt::format("has '{}', which is no tag of {}", text, name));
    }
    if (const std::string tag = swap_tag(*parsed->tag); std::ranges::count(read, tag) == 0)
      read.push_back(tag);
  }
  return read;
}

}  // namespace airlock::api::e2b
