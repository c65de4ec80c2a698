// Serves the web console, under /console/. Its files are public and never change: it is a client of /v1.
#pragma once

#include "http/message.h"

namespace airlock::api::console {

// For a request that has a path, and is not for a sandbox's port.
bool serves(const http::Request& request);

http::Response respond(const http::Request& request);

}  // namespace airlock::api::console
