// Environment variables. They often hold secrets, so no error shows a value and no reply returns one.
#pragma once

#include <map>
#include <string>

#include "base/result.h"

namespace airlock {

using Environment = std::map<std::string, std::string>;

// Errors name the field `env`.
Result<> validate(const Environment& env);

}  // namespace airlock
