// A recipe as the body of POST /v1/builds spells it. The command line writes this, and the server reads it.
#pragma once

#include "api/json.h"
#include "model/build.h"
#include "model/recipe.h"

namespace airlock::api::native {

// An object with the members that are the recipe's, but for its policy, which spells itself. It holds the
// registries' passwords, so it is for no reply.
Json recipe_json(const Recipe& recipe);

struct NamedBuild {
  BuildTarget target;
  Recipe recipe;
};
struct ImageBuild {
  ImageSource image;
  bool pull = false;
};
struct BuiltInBuild {
  std::string name;
};
using BuildRequest = std::variant<NamedBuild, ImageBuild, BuiltInBuild>;

// Of a body that has been checked against schemas::create_build(). What it means is checked by `validate`.
Result<BuildRequest> read_build_request(JsonView body);

}  // namespace airlock::api::native
