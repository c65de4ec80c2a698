#include "model/build.h"

#include "base/text.h"
#include "model/checks.h"
#include "model/template_ref.h"

namespace airlock {
namespace {

constexpr std::array<std::string_view, 5> kStateNames{"waiting", "building", "ready", "failed", "cancelled"};

}  // namespace

Result<> validate(const BuildTarget& target) {
  TRY(validate_template_name("name", target.name));
  TRY(validate_tags(target.tags));
  return validate(SandboxSpec{.template_ref = target.name, .resources = target.resources});
}

Result<> validate_tags(const std::vector<std::string>& tags) {
  if (tags.size() > kMostTagsAtOnce)
    return invalid_field("tags", fmt::format("must be at most {}", kMostTagsAtOnce));
  for (const std::string& tag : tags) TRY(validate_tag("tags", tag));
  return {};
}

Failure no_such_template(std::string_view name) {
  return fail(Code::kNotFound, "there is no template {}", printable(name.substr(0, 384)));
}

Failure no_such_build(BuildId id) { return fail(Code::kNotFound, "there is no build {}", id.text()); }

std::string_view name_of(BuildState state) { return kStateNames.at(static_cast<size_t>(state)); }

std::optional<BuildState> parse_build_state(std::string_view name) {
  return parse_enum<BuildState>(kStateNames, name);
}

BuildFailure BuildFailure::from(const Error& error) {
  BuildFailure failure{.message = SandboxFailure::from(error).reason};
  for (const Error::Detail& detail : error.details) {
    if (detail.key == "step") failure.step = printable(detail.value.substr(0, 256));
  }
  return failure;
}

}  // namespace airlock
