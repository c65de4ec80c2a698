// Text as editors save it.
#pragma once

#include <string>
#include <string_view>

#include "base/result.h"

namespace airlock {

// Takes UTF-8, or UTF-16 with a byte order mark. Gives UTF-8 with no such mark, and LF at the end of each
// line. An error starts with "line N: ".
Result<std::string> normalise_text(std::string_view content);

}  // namespace airlock
