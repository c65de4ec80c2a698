#include <cstdlib>

#include "image/manifest.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  const auto manifest = airlock::image::parse_manifest({data, size});
  if (!manifest) return 0;
  const auto again = airlock::image::parse_manifest(to_text(*manifest));
  if (!again || *again != *manifest || manifest->images.kernel.digest.contains('/')) std::abort();
  return 0;
}
