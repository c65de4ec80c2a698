#pragma once

#include "guest/peer.h"

namespace airlock::guest {

// Serves any call about files, and refuses every other as unsupported.
Answer answer_file_call(Peer& peer, const wire::Request& request);

}  // namespace airlock::guest
