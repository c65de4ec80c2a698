#include "cli/host/guest_agent.h"

// The build passes the folder of airlock-guest to the assembler.
asm(R"(
  .pushsection .rodata.guest_agent, "a"
airlock_guest_begin:
  .incbin "airlock-guest"
airlock_guest_end:
  .popsection
)");

extern "C" const char airlock_guest_begin[];
extern "C" const char airlock_guest_end[];

namespace airlock::cli {

std::string_view guest_agent() { return {airlock_guest_begin, airlock_guest_end}; }

}  // namespace airlock::cli
