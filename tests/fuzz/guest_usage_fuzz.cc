// Root in the guest can mount anything over /proc.
#include <cstdlib>

#include "guest/usage.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  const auto usage = airlock::guest::parse_usage({data, size}, {data, size});
  if (usage.memory_used() > usage.memory_total()) std::abort();
  return 0;
}
