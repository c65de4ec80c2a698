#include <cstdint>
#include <cstdlib>

#include "builder/tar.h"

// It reads and writes no file, since a fuzzer may be run as root.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  namespace builder = airlock::builder;
  const builder::Input packed = builder::input_from(std::string{reinterpret_cast<const char*>(data), size});
  const builder::Input plain = builder::bounded(builder::decompressed(packed), airlock::kMiB, "it");
  builder::TarReader reader{plain};
  while (const auto entry = reader.next().value_or(std::nullopt)) {
    for (const std::string& path : {entry->path, entry->same_as.value_or("")}) {
      if (path.starts_with('/') || ("/" + path + "/").contains("/../")) std::abort();
    }
  }
  return 0;
}
