#include "cli/host/gateway_program.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdint>

#include "base/extents.h"

// The build passes the folder of airlock-gateway to the assembler.
asm(R"(
  .pushsection .rodata.gateway_program, "a"
airlock_gateway_begin:
  .incbin "airlock-gateway"
airlock_gateway_end:
  .popsection
)");

extern "C" const char airlock_gateway_begin[];
extern "C" const char airlock_gateway_end[];

namespace airlock::cli {

std::string_view gateway_program() { return {airlock_gateway_begin, airlock_gateway_end}; }

void release_pages(std::string_view program) {
  const size_t into_page = reinterpret_cast<uintptr_t>(program.data()) % kPageBytes;
  program.remove_prefix(std::min(kPageBytes - into_page, program.size()));
  ::madvise(const_cast<char*>(program.data()), program.size() / kPageBytes * kPageBytes, MADV_DONTNEED);
}

}  // namespace airlock::cli
