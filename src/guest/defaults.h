// The user, the directory and the variables of the guest's template.
#pragma once

#include "model/run_defaults.h"

namespace airlock::guest {

// A login shell's /etc/profile may set PATH. If the template has one, a script there restores it from this.
inline constexpr const char* kPathKeeper = "AIRLOCK_PATH";

// At boot, once /dev is mounted. `text` is empty if the template has none.
Result<> install_defaults(std::string_view text);

RunDefaults load_defaults();

}  // namespace airlock::guest
