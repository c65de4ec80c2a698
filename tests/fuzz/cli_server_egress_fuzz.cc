// What an operator types, and the files that it names.
#include <cstdlib>

#include "cli/host/server_egress.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace airlock::cli;  // NOLINT(google-build-using-namespace)
  const std::string_view text{reinterpret_cast<const char*>(data), size};
  parse_resolvers(text);
  // The authorization becomes a header.
  const auto url = parse_proxy_url(text);
  if (url && (url->port == 0 || url->authorization.find_first_of("\r\n") != std::string::npos)) std::abort();
  const auto pem = parse_certificates(text);
  if (pem && !pem->starts_with("-----BEGIN CERTIFICATE-----\n")) std::abort();
  return 0;
}
