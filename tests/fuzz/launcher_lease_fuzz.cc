// A lease that an earlier launcher wrote, perhaps only in part.
#include <cstdlib>

#include "launcher/leases.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  const auto kept = airlock::launcher::parse_kept_lease(1, {data, size});
  if (kept && kept->occupant.build.name().contains('/')) std::abort();
  return 0;
}
