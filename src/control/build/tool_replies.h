// What airlock-builder says of an image. It is the image's word, and a guest's.
#pragma once

#include "control/build/tool.h"

namespace airlock::control {

Result<RunDefaults> read_defaults(std::string_view reply);

// Its layers get `login_url`.
Result<ResolvedImage> read_image(std::string_view reply, std::string_view login_url);

}  // namespace airlock::control
