// Carries HTTP/1.1 between the guest and its origins, one request at a time, and a WebSocket after one.
#pragma once

#include "gateway/inspector.h"

namespace airlock::gateway {

Task<> serve_http1(Inspector& inspector);

}  // namespace airlock::gateway
