// Relays between the host and a service that listens only on loopback. The host dials any other by itself.
#pragma once

#include <cstdint>

#include "base/fd.h"

namespace airlock::guest {

// To 127.0.0.1, or else to ::1. kNotFound if nothing listens on either.
Result<Fd> dial_loopback(uint32_t port);

// Waits for the host's one byte, and then passes bytes and ends both ways until both have ended. If either
// connection breaks, closing the other resets it.
void relay(const Fd& host, const Fd& service);

}  // namespace airlock::guest
