// Turns a recipe into a release.
#pragma once

#include <functional>
#include <string_view>

#include "control/fleet.h"
#include "control/templates/step_cache.h"
#include "control/templates/templates.h"
#include "control/templates/uploads.h"
#include "model/recipe.h"

namespace airlock::control {

// Must outlive the builds, and so must what it refers to.
struct BuildMeans {
  Fleet& fleet;
  Templates& templates;
  StepCache& cache;
  Uploads& uploads;
  std::string_view tool;  // The bytes of airlock-builder.
  TaskGroup& chores;      // Where builders are destroyed. Join it after the builds.
};

struct BuildOrder {
  TenantId tenant;
  std::string name;
  Resources resources;
  Recipe recipe;  // Valid.

  // Given one line at a time, of valid UTF-8 and at most 4 KiB, but any number of them.
  std::function<void(BuildLine::Level, std::string_view step, std::string text)> log;
};

struct BuiltRelease {
  Release release;
  std::shared_ptr<const void> hold;  // Keeps its layer, until the release is recorded.
};

// The node is ready to create the release when this returns. It may be cancelled at any moment, and has no
// deadline of its own. An error has the detail `step`, if one was at fault.
Task<Result<BuiltRelease>> run_build(const BuildMeans& means, BuildOrder order);

// What the node needs to start `release`, under the tenant's ceiling as it is now.
Result<ReleaseImage> image_of(Grants& grants, const TenantId& tenant, std::string name,
                              const Release& release);

}  // namespace airlock::control
