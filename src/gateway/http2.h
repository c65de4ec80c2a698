// Carries HTTP/2 between the guest and one origin. Each stream is judged like a request of HTTP/1.1.
#pragma once

#include "gateway/inspector.h"

namespace airlock::gateway {

// Each may hold several MiB. A guest that has this many is offered HTTP/1.1 instead.
inline constexpr size_t kMostHttp2Connections = 32;

Task<> serve_http2(Inspector& inspector);

}  // namespace airlock::gateway
