// The program's copy of tests/containment.
#pragma once

#include <string_view>

#include "base/files.h"

namespace airlock::cli {

// What the program was built from: a hash, with "-dirty" after it if its sources had changed; or "unknown".
std::string_view source_commit();

// Makes the Python package "containment" in `folder`.
Result<> unpack_suite(const Path& folder);

}  // namespace airlock::cli
