// A client's head on its way to a guest, and the same headers as a guest's reply.
#include <cstdint>
#include <cstdlib>

#include "api/ingress/screen.h"
#include "base/text.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  namespace ingress = airlock::api::ingress;
  const std::string_view text{reinterpret_cast<const char*>(data), size};
  airlock::http::Headers headers;
  for (const std::string_view line : airlock::split(text, '\n')) {
    const size_t colon = line.find(':');
    headers.add(std::string{line.substr(0, colon)}, std::string{airlock::trim(line.substr(colon + 1))});
  }

  const auto address = ingress::find_address(headers, "example.test:8443");
  if (address && *address && (*address)->port == 0) std::abort();
  if (text.starts_with("/execute") && !ingress::may_execute(text, headers)) std::abort();

  airlock::http::Headers request = headers;
  ingress::screen_request(request);
  for (const auto& [name, value] : request) {
    if (ingress::holds_credential(name) || ingress::holds_credential(value)) std::abort();
  }
  ingress::screen_reply(headers, ingress::Site::kOwn);
  ingress::screen_reply(headers, ingress::Site::kApi);
  if (headers.get("Set-Cookie") || headers.get("Content-Security-Policy") != "sandbox") std::abort();
  return 0;
}
