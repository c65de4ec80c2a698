#pragma once

#include "base/fd.h"

namespace airlock::guest {

// Configures both links, and gives the socket that the host dials. That socket is all that leads into the
// agent's network namespace: no thread stays there, so no workload can inherit it. Call it before there is a
// second thread.
Result<Fd> set_up_network();

}  // namespace airlock::guest
