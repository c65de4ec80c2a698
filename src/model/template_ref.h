// How a request names a template.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "base/result.h"
#include "model/node.h"

namespace airlock {

// `name`, `name:tag` or `name@algorithm:hex`. Errors name the field `template`.
struct TemplateRef {
  static Result<TemplateRef> parse(std::string_view text);

  bool operator==(const TemplateRef&) const = default;

  std::string name;
  std::string tag;            // "latest" if none was given; empty beside a digest.
  std::string digest_prefix;  // "sha256:" or "blake3:" and 12 to 64 hex digits; or empty.
};

inline constexpr std::string_view kLatestTag = "latest";

// The parts of a reference, each by itself. An error names `field`.
Result<> validate_template_name(std::string_view field, std::string_view name);
Result<> validate_tag(std::string_view field, std::string_view tag);

// Whether `name` is its name or an alias.
bool answers_to(const Template& candidate, std::string_view name);

// The template that `reference` means, by name or by alias. The error lists those that exist.
Result<Template> resolve_template(std::string_view reference, std::span<const Template> templates);

// That error. It names the first kMostListedTemplates of `others` too.
inline constexpr size_t kMostListedTemplates = 20;
Failure unknown_template(std::string_view reference, std::span<const Template> templates,
                         std::span<const std::string> others);

}  // namespace airlock
