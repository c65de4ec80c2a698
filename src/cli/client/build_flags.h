// From the options of `template build` to what is sent to the server.
#pragma once

#include "cli/client/api_client.h"
#include "dockerfile/plan.h"

namespace airlock::cli {

struct Submission {
  dockerfile::Plan plan;  // With --from-snapshot, its source is a blank id: only the server can look one up.
  json::object fields;    // Those of the request that recipe_json does not write.
};

// Blocks, to read files and standard input.
Result<Submission> describe_build(const BuildOptions& options);

// Gives `login` to the images of that registry, and to no others. An error if there are none.
Result<> lend_login(Recipe& recipe, const RegistryLogin& login, std::string_view registry);

}  // namespace airlock::cli
