#pragma once

#include <string_view>

namespace airlock::cli {

// The program airlock-builder, which is built into this one.
std::string_view builder_program();

}  // namespace airlock::cli
