// The way to a service that listens only on its guest's loopback.
#pragma once

#include <cstdint>

#include "base/clock.h"
#include "base/stream.h"

namespace airlock::agent {

// Turns a new connection to the agent into one to `port` on 127.0.0.1, or else on ::1. port_not_open if
// nothing listens there, or if the agent is too old to look. Whatever else goes wrong is kExhausted, kTimeout
// or kUnavailable.
Task<Result<>> connect_to_loopback(Stream& agent, Clock& clock, uint16_t port);

}  // namespace airlock::agent
