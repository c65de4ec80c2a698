// The three forms in which E2B shows a sandbox. Python insists on every required member, and takes no null
// for an optional one.
#pragma once

#include "api/e2b/call.h"

namespace airlock::api::e2b {

// With the tokens: what a create, a connect and a fork give.
Json connection_json(const Call& call, const Sandbox& sandbox);

Json listed_json(const control::Supervisor& sandbox);

// A read-only key gets neither the token nor the text of header rules, which may be a secret.
Json detail_json(const Call& call, const control::Supervisor& sandbox);

}  // namespace airlock::api::e2b
