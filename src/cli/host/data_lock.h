// The lock of the one Airlock that is using a data directory.
#pragma once

#include <functional>

#include "base/files.h"

namespace airlock::cli {

// Waits for another that is setting up or cleaning up; kAlreadyExists if one is serving.
Result<Fd> lock_data_dir(const Path& data_dir, const std::function<void(std::string_view)>& progress);

}  // namespace airlock::cli
