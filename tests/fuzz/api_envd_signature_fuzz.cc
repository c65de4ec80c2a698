// No URL that was made without a token is signed with it.
#include <cstdint>
#include <cstdlib>
#include <tuple>

#include "api/e2b/envd/signature.h"
#include "http/url.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto request = airlock::http::parse_target({reinterpret_cast<const char*>(data), size});
  if (!request) return 0;
  const auto signature = airlock::api::e2b::envd::Signature::parse(*request);
  if (!signature) {
    if (signature.error().code != airlock::Code::kUnauthenticated) std::abort();
    return 0;
  }
  if (signature->is_made_with("a token that no seed has")) std::abort();
  std::ignore = signature->is_expired(airlock::Time{});
  return 0;
}
