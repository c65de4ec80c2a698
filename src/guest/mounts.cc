#include "guest/mounts.h"

#include <unistd.h>

#include "base/files.h"

namespace airlock::guest {

Result<> mount(const Mount& what) {
  ::unlink(what.target);  // Fails for a directory, and where there is nothing.
  TRY(make_directory(what.target, 0755));
  if (::mount(what.source, what.target, what.type, what.flags, what.options) < 0) {
    return errno_error("mount {} on {}", what.source, what.target);
  }
  return {};
}

}  // namespace airlock::guest
