// What each preset stands for.
#pragma once

#include <string>
#include <vector>

#include "model/egress/document.h"

namespace airlock::egress {

std::vector<Destination> destinations_of(const Preset& preset);

// As on the command line: "pypi", "github:owner/name".
std::string to_text(const Preset& preset);

}  // namespace airlock::egress
