// Images in archives: an OCI layout, or what `docker save` writes.
#pragma once

#include "builder/input.h"
#include "builder/tree.h"
#include "model/run_defaults.h"

namespace airlock::builder {

// An archive's parts come in any order, so it is first spread out at `scratch`, which is gone afterwards.
Result<RunDefaults> unpack_saved_image(const Input& archive, const Path& scratch, const Tree& draft);

}  // namespace airlock::builder
