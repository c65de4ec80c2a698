#pragma once

#include <sys/mount.h>

#include "base/result.h"

namespace airlock::guest {

struct Mount {
  const char* source;
  const char* target;
  const char* type = nullptr;
  unsigned long flags = 0;
  const char* options = nullptr;
};

// The target becomes a directory first, whatever an image has put there.
Result<> mount(const Mount& what);

}  // namespace airlock::guest
