// A bundle loses nothing unless it has an egress root.
#include <cstdint>
#include <cstdlib>

#include "guest/trust_store.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view bundle{reinterpret_cast<const char*>(data), size};
  const std::string rest = airlock::guest::without_egress_roots(bundle);
  if (bundle.contains("# Airlock egress root ") ? rest.size() >= size : rest != bundle) std::abort();
  return 0;
}
