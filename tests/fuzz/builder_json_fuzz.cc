#include <cstdint>
#include <cstdlib>

#include "builder/manifest.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  namespace builder = airlock::builder;
  const std::string_view text{reinterpret_cast<const char*>(data), size};
  if (const auto config = builder::parse_config(text)) {
    const auto again = airlock::parse_run_defaults(to_text(config->defaults));
    if (!again || *again != config->defaults) std::abort();
  }
  std::ignore = builder::parse_saved_paths(text);
  std::ignore = builder::parse_complaint(text);
  return 0;
}
