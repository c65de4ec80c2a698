// Finds out what a guest's TCP connection is for, and serves it.
#pragma once

#include "gateway/call.h"

namespace airlock::gateway {

Task<> dispatch(Call& call);

}  // namespace airlock::gateway
