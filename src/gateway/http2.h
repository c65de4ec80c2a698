// Carries HTTP/2 between the guest and one origin. Each stream is judged like a request of HTTP/1.1.
#pragma once

#include "gateway/inspector.h"

namespace airlock::gateway {

// Each may hold several MiB. A guest that has this many is offered HTTP/1.1 instead.
inline constexpr size_t kMostHttp2Connections = 32;

// One of those places, until it is dropped. Null if all are taken.
using Http2Place = std::shared_ptr<Context>;
Http2Place take_http2_place(Context& context);

// Without a place, the connection is refused.
Task<> serve_http2(Inspector& inspector, Http2Place place);

}  // namespace airlock::gateway
