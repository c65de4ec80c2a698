// A template's defaults are refused, or come back from their own text.
#include <cstdlib>

#include "model/run_defaults.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  const auto defaults = airlock::parse_run_defaults({data, size});
  if (defaults && airlock::parse_run_defaults(to_text(*defaults)).value() != *defaults) std::abort();
  return 0;
}
