// The public URL that an operator types, and the files of a certificate and its key.
#include <cstdlib>

#include "cli/public_url.h"
#include "cli/tls_files.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace airlock::cli;  // NOLINT(google-build-using-namespace)
  const std::string_view text{reinterpret_cast<const char*>(data), size};
  if (const auto url = parse_public_url(text)) {
    const auto again = parse_public_url(url->text());
    if (!again || again->text() != url->text()) std::abort();
  }
  const airlock::Time now{std::chrono::sys_days{std::chrono::January / 1 / 2030}};
  const auto identity = parse_identity(text, text, now);
  if (identity && !identity->chain.front().belongs_to(identity->key)) std::abort();
  return 0;
}
