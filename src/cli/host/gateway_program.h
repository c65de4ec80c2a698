#pragma once

#include <string_view>

namespace airlock::cli {

// The program airlock-gateway, which is built into this one.
std::string_view gateway_program();

// Gives back the pages of a built-in program, which are read from this one's file if they are needed again.
void release_pages(std::string_view program);

}  // namespace airlock::cli
