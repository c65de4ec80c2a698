// Any target is refused or routed, and a match never has an empty parameter.
#include <cstdint>
#include <cstdlib>

#include "http/router.h"
#include "http/url.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view text{reinterpret_cast<const char*>(data), size};
  std::ignore = airlock::http::parse_url(text);
  const auto request = airlock::http::parse_target(text);
  if (!request) return 0;

  airlock::http::Router router;
  for (const char* pattern : {"/", "/a/{id}", "/a/{id}:b", "/a/{id}:{verb}", "/a/{id}/c:d"}) {
    router.add("GET", pattern);
  }
  const auto match = router.match("GET", request->segments);
  if (!match.allow.empty()) std::abort();
  for (const auto& parameter : match.parameters) {
    if (parameter.value.empty() || parameter.value.contains('\0')) std::abort();
  }
  return 0;
}
