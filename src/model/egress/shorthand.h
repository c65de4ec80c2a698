// The command line's short forms of a policy. Each error is kInvalid, quotes the text and says what to write.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "model/egress/document.h"

namespace airlock::egress {

// A rule is one of these. Call check_document once all are added.
//
//   pypi  npm  debian  github  github:owner/name       only to allow
//   all                                                sets the default action
//   example.com  *.example.com  example.com:8443  https://example.com/path  GET,HEAD example.com/path
//   tcp://db.example.com:5432  203.0.113.0/24  udp://203.0.113.7:123  [2001:db8::1]:443
Result<> add_allow(Document& document, std::string_view rule);
Result<> add_deny(Document& document, std::string_view rule);

// NAME@HOST[:PORT][/PATH], sent as a bearer token unless ",basic=USER" or ",header=X-Api-Key" follows. Also
// allows that host, port and path, unless something allows the host on that port already: so add the rules
// first. Returns NAME.
Result<std::string> add_secret(Document& document, std::string_view spec);

// The rules that add_allow would take to allow the same: one for each port and path.
std::vector<std::string> to_shorthand(const Allowance& allowance);

// An operator's HOST, *.HOST, .HOST (the same), ADDRESS or ADDRESS/LENGTH.
Result<Target> parse_target(std::string_view text);

}  // namespace airlock::egress
