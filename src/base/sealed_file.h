// Files in memory that nobody can change, whoever is given them.
#pragma once

#include <sys/types.h>

#include <string_view>

#include "base/fd.h"

namespace airlock {

// `name` is only what /proc shows. A program needs a `mode` that lets it be run.
Result<Fd> make_sealed_file(const char* name, std::string_view content, mode_t mode);

}  // namespace airlock
