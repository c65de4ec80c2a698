#pragma once

#include <string>

#include "base/result.h"

namespace airlock::launcher {

// Runs all of these commands or none, in this thread's network namespace. An error is nft's first line.
Result<> run_nftables(const std::string& commands);

}  // namespace airlock::launcher
