#include <cstdint>
#include <cstdlib>

#include "model/image_ref.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto image = airlock::ImageRef::parse({reinterpret_cast<const char*>(data), size});
  if (!image) return 0;
  const auto again = airlock::ImageRef::parse(image->text());
  if (!again || *again != *image) std::abort();
  return 0;
}
