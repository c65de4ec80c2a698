// From E2B's requests for a build to the core's values. A body has been checked against its route's shape.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "api/json.h"
#include "model/build.h"
#include "model/recipe.h"

namespace airlock::api::e2b {

// E2B's implied tag is "default" and ours is "latest", so the two trade places, both ways.
std::string swap_tag(std::string_view tag);

// As /v1 spells them. Each may be given as "tag" or as "name:tag".
Result<std::vector<std::string>> read_tags(JsonView tags, std::string_view name);

Result<BuildTarget> read_target(JsonView body);

// `fromTemplate` becomes a recipe::OtherTemplate as it was given, since it may name a snapshot too.
Result<Recipe> read_recipe(JsonView body);

}  // namespace airlock::api::e2b
