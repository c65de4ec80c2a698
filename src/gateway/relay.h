// Passes bytes on unread.
#pragma once

#include "gateway/call.h"
#include "gateway/masker.h"

namespace airlock::gateway {

// For a call that one side has ended: ends once `open` has brought nothing for a long time.
Task<> until_silent(Clock& clock, const Channel& open);

// Both ways between the guest and the origin, until both have ended or either breaks.
Task<> relay(Call& call, Masker for_guest = {});

}  // namespace airlock::gateway
