#include "cli/host/builder_program.h"

// The build passes the folder of airlock-builder to the assembler.
asm(R"(
  .pushsection .rodata.builder_program, "a"
airlock_builder_begin:
  .incbin "airlock-builder"
airlock_builder_end:
  .popsection
)");

extern "C" const char airlock_builder_begin[];
extern "C" const char airlock_builder_end[];

namespace airlock::cli {

std::string_view builder_program() { return {airlock_builder_begin, airlock_builder_end}; }

}  // namespace airlock::cli
