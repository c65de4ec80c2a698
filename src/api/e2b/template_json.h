// Templates and builds, as E2B spells them. A template's id is its name.
#pragma once

#include <span>

#include "api/json.h"
#include "model/build.h"

namespace airlock::api::e2b {

std::string_view status_of(const Build& build);
Json tags_json(std::span<const std::string> tags);
Json line_json(const BuildLine& line);

// With those of `owner`'s tags that lead to it.
Json build_json(const Build& build, const BuiltTemplate& owner);

// The fields of every version of the object. `latest` is the build whose status it shows, if there is one.
Json template_json(const BuiltTemplate& built, const std::optional<Build>& latest);

}  // namespace airlock::api::e2b
