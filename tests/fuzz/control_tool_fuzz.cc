#include <cstdint>
#include <cstdlib>

#include "control/build/tool.h"
#include "control/build/tool_access.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  namespace control = airlock::control;
  const std::string_view text{reinterpret_cast<const char*>(data), size};
  if (const auto image = control::ResolvedImage::parse(text)) {
    const auto again = control::ResolvedImage::parse(image->text());
    if (!again || again->text() != image->text()) std::abort();
  }
  const std::string_view url = text.substr(0, text.find('\n'));
  if (control::credential_for(*airlock::ImageRef::parse("r.test/app"), {}, url) &&
      !url.starts_with("https://"))
    std::abort();
  return 0;
}
