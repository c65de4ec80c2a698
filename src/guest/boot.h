#pragma once

#include "base/result.h"

namespace airlock::guest {

// Takes the guest from its initramfs to the root file system, mounted and tuned as workloads expect it. Call
// it before there is a second thread.
Result<> boot();

}  // namespace airlock::guest
