// E2B's egress options, as the one policy and back.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "api/json.h"
#include "model/egress/document.h"

namespace airlock::api::e2b {

struct Egress {
  egress::Document policy;
  std::vector<std::string> warnings;  // Of options that do not do what they seem to. Printable ASCII.
};

// `network` is null, a create's member of that name, or the body of an update. Its ingress options are
// ignored. A key that is not known is refused, since it may be a restriction. Each error is kInvalid, and
// shows no header's value and no password.
Result<Egress> read_egress(JsonView network, JsonView allow_internet_access);

// Adds the options that would give `policy` to the object `network`, but for the proxy's password and roots.
// Of a native policy, that is only the part that E2B has words for.
void describe_egress(const egress::Document& policy, Json& network);

// Nothing if it allows only what it lists.
std::optional<bool> allows_internet(const egress::Document& policy);

}  // namespace airlock::api::e2b
