// What is checked of a reply before protobuf sees it. For use inside this component only.
#pragma once

#include <string_view>

#include "base/result.h"
#include "wire/guest.pb.h"

namespace airlock::agent {

// Parsing happens on the event loop and allocates for each field, and of several members of a oneof it keeps
// only the last. So `body` must be a single member, which can answer `call` and is no larger than an honest
// one.
Result<> screen_reply(std::string_view body, wire::Request::CallCase call);

}  // namespace airlock::agent
