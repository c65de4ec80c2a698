#pragma once

#include <string>
#include <string_view>

#include "api/json.h"

namespace airlock::api {

// The digest of a body, for an Idempotency. It is stored, and must be no way to test a guess at a password or
// at the text of a header; so that of a body which may hold one is keyed.
std::string fingerprint_of(JsonView body, std::string_view master_key);

}  // namespace airlock::api
