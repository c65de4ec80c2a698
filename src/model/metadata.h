// A tenant's own labels on a sandbox.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <variant>

#include "base/result.h"

namespace airlock {

using MetadataValue = std::variant<std::string, int64_t, bool>;
using Metadata = std::map<std::string, MetadataValue>;

// What a filter compares with: the string itself, the number in decimal, "true" or "false".
std::string text_of(const MetadataValue& value);

// Errors name the field `metadata`.
Result<> validate(const Metadata& metadata);

}  // namespace airlock
