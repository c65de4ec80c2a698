// The parts of check_document that are of use by themselves.
#pragma once

#include <string_view>

#include "base/result.h"
#include "model/egress/document.h"

namespace airlock::egress {

// One entry of `allow` or `deny`, whatever else the document says. The error names no field, and reads as
// what is wrong with one.
Result<> check_destination(const Destination& destination);

// The credential rules, given the rest of `document`, which compiles to `policy`.
Result<> check_credential_rules(const Document& document, const Policy& policy, std::string_view field);

}  // namespace airlock::egress
