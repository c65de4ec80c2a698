// The first line is a path, and the rest are rules. A walk never skips a directory that holds an exception.
#include <cstdint>
#include <cstdlib>

#include "base/text.h"
#include "dockerfile/ignore.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view text{reinterpret_cast<const char*>(data), size};
  const std::string_view path = text.substr(0, std::min<size_t>(text.find('\n'), 256));
  const auto ignore = airlock::dockerfile::Ignore::parse(text.substr(path.size()));
  if (!ignore) {
    if (!ignore.error().message.starts_with("line ")) std::abort();
    return 0;
  }
  auto verdict = ignore->judge(".");
  for (const std::string_view name : airlock::split(path, '/')) {
    const bool is_skipped = verdict.excludes_all_beneath();
    verdict = verdict.beneath(name);
    if (is_skipped && !verdict.excludes()) std::abort();
  }
  return 0;
}
