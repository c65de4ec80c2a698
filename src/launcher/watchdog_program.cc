#include "launcher/watchdog_program.h"

// The build passes the folder of airlock-watchdog to the assembler.
asm(R"(
  .pushsection .rodata.watchdog_program, "a"
airlock_watchdog_begin:
  .incbin "airlock-watchdog"
airlock_watchdog_end:
  .popsection
)");

extern "C" const char airlock_watchdog_begin[];
extern "C" const char airlock_watchdog_end[];

namespace airlock::launcher {

std::string_view watchdog_program() { return {airlock_watchdog_begin, airlock_watchdog_end}; }

}  // namespace airlock::launcher
