// Passes bytes on unread.
#pragma once

#include "gateway/call.h"
#include "gateway/masker.h"

namespace airlock::gateway {

// Until the input ends, and then ends the output in the same way.
Task<Result<>> pour(Channel& from, Channel& to, Masker masker = {});

// For a call that one side has ended: ends once `open` has brought nothing for a long time.
Task<> until_silent(Clock& clock, const Channel& open);

// Both ways between the guest and the origin, until both have ended or either breaks.
Task<> relay(Call& call, Masker for_guest = {});

}  // namespace airlock::gateway
