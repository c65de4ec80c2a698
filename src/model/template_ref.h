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

// The template that `reference` means, by name or by alias. The error lists those that exist.
Result<Template> resolve_template(std::string_view reference, std::span<const Template> templates);

}  // namespace airlock
