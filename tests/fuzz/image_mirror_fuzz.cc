#include <cstdlib>
#include <tuple>

#include "image/mirror.h"
#include "image/tools.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  const std::string_view text{data, size};
  const airlock::image::Mirror mirror = airlock::image::pick_debian_sources(text);
  if ((mirror.main + mirror.security).find_first_of(" \t\n") != std::string::npos) std::abort();
  if (airlock::image::last_lines(text).contains('\x1b')) std::abort();
  std::ignore = airlock::image::pick_transport_settings(text);
  return 0;
}
