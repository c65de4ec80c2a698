// The calls of model/builder_calls.h.
#pragma once

#include <span>
#include <string>

#include "base/result.h"

namespace airlock::builder {

// On the guest that this runs in, and with this process's standard input and output.
Result<> run_call(std::span<const std::string> words);

}  // namespace airlock::builder
