#include <cstdlib>

#include "image/kernel.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  const auto kernel = airlock::image::unpack_kernel({data, size});
  if (kernel && (kernel->release.empty() || kernel->release.contains('\n'))) std::abort();
  return 0;
}
