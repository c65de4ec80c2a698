// The decoders that clients' and guests' text goes through.
#include <cstdlib>

#include "base/crypto.h"
#include "base/id.h"
#include "base/text.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  const std::string_view input{data, size};
  const std::string shown = airlock::printable(input);
  if (airlock::to_valid_utf8(shown) != shown || shown.contains('\x1b') || shown.contains('\n')) std::abort();
  if (const auto id = airlock::Uuid::parse(input); id && id->text() != input) std::abort();
  if (const auto bytes = airlock::from_base64(input); bytes && airlock::to_base64(*bytes).size() != size)
    std::abort();
  return 0;
}
