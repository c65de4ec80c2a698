// The templates under images/ that are built on `base`, of which the program carries a copy.
#pragma once

#include <vector>

#include "control/templates/built_in.h"

namespace airlock::cli {

Result<std::vector<control::BuiltInTemplate>> built_in_templates();

}  // namespace airlock::cli
