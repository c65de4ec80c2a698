// Queues builds, and keeps their records and logs. A build goes on even if its caller leaves; one that fails,
// is cancelled or is cut short by the server's end leaves every tag where it was.
#pragma once

#include <string>
#include <vector>

#include "control/templates/templates.h"
#include "model/recipe.h"

namespace airlock::control {

class Builds {
 public:
  // Gives a build that waits for its recipe. The template exists from here on, perhaps with no tag.
  Task<Result<Build>> open(TenantId tenant, BuildTarget target);

  // Returns once the build is queued. kConflict unless it was waiting.
  Task<Result<Build>> start(TenantId tenant, BuildId id, Recipe recipe);

  // Both in one, which leaves nothing behind if the recipe is refused.
  Task<Result<Build>> submit(TenantId tenant, BuildTarget target, Recipe recipe);

  // The build of an image for its first use, which those who ask at once share. It may have ended long ago.
  // With `pull`, the registry is asked again what the tag means.
  Task<Result<Build>> submit_image(TenantId tenant, ImageSource image, bool pull);

  // The build of a built-in template, likewise. kInvalid, with the names that exist, for any other name.
  Task<Result<Build>> submit_built_in(TenantId tenant, std::string name);

  Task<Result<Build>> get(TenantId tenant, BuildId id);

  // The latest first, of one template or of all.
  Task<Result<Page<Build>>> list(TenantId tenant, std::optional<std::string> name, PageRequest page);

  // Returns once it has ended. One that had ended already is left as it is.
  Task<Result<Build>> cancel(TenantId tenant, BuildId id);

  struct Progress {
    Build build;  // If it is finished, no line will be added.
    std::vector<BuildLine> lines;
  };

  // At most `most` lines, from number `offset`. Waits up to `patience` for one, or for the end.
  Task<Result<Progress>> read_log(TenantId tenant, BuildId id, size_t offset, size_t most, Duration patience);
};

}  // namespace airlock::control
