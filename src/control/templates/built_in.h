// The templates whose recipes the program carries.
#pragma once

#include <string>

#include "model/recipe.h"
#include "model/sandbox.h"

namespace airlock::control {

struct BuiltInTemplate {
  std::string name;
  RequestedResources resources;
  Recipe recipe;
  std::string upload;   // The key under which the recipe expects `context`.
  std::string context;  // A tar archive.
};

// A hash of all that goes into its build.
std::string edition_of(const BuiltInTemplate& built_in);

}  // namespace airlock::control
