#include <cstdlib>

#include "cli/host/master_key.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  if (const auto key = airlock::cli::parse_master_key({data, size}); key && key->size() != 32) std::abort();
  return 0;
}
