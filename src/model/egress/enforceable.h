// The parts of check_document that are of use by themselves.
#pragma once

#include <span>
#include <string_view>

#include "base/result.h"
#include "model/egress/document.h"

namespace airlock::egress {

// One entry of `allow` or `deny`, whatever else the document says. The error names no field, and reads as
// what is wrong with one.
Result<> check_destination(const Destination& destination);

// Likewise.
Result<> check_socks(const Socks& socks);
Result<> check_header_name(std::string_view name);
Result<> check_header_value(std::span<const ValuePart> value);

// Whether TLS to some of `target` on that port is passed through, so that no header could be set.
Result<> check_is_terminated(const Policy& policy, const Target& target, uint16_t port);

// Whether some name is in both.
bool overlap(const Target& a, const Target& b);

// Each kind of rule, given the rest of `document`, which compiles to `policy`.
Result<> check_header_rules(const Document& document, const Policy& policy, std::string_view field);
Result<> check_credential_rules(const Document& document, const Policy& policy, std::string_view field);

}  // namespace airlock::egress
