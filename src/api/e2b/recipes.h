// From E2B's requests for a build to the core's values. A body has been checked against its route's shape.
#pragma once

#include "api/json.h"
#include "model/build.h"
#include "model/recipe.h"

namespace airlock::api::e2b {

Result<BuildTarget> read_target(JsonView body);

// `fromTemplate` becomes a recipe::OtherTemplate as it was given, since it may name a snapshot too.
Result<Recipe> read_recipe(JsonView body);

}  // namespace airlock::api::e2b
