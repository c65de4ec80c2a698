#include <cstdint>
#include <cstdlib>

#include "base/text.h"
#include "builder/registry.h"

// The input is a registry's replies, with a NUL between them.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  namespace builder = airlock::builder;
  const std::string_view text{reinterpret_cast<const char*>(data), size};
  const auto replies = airlock::split(text, '\0');
  const bool has_login = size % 2 == 0;
  size_t count = 0;
  const auto transport = [&](const airlock::WebUrl& url, const std::vector<std::string>& headers) {
    if (url.text().size() <= airlock::WebUrl::kLongest && airlock::WebUrl::parse(url.text()) != url)
      std::abort();
    for (const std::string& header : headers) {
      const bool is_a_strangers = header.starts_with("Authorization") && url.authority() != "r.test";
      if (header.contains('\n') || (has_login && is_a_strangers)) std::abort();
    }
    return builder::read_reply(builder::input_from(std::string{replies[count++ % replies.size()]}));
  };
  builder::Registry::Session session;
  std::ignore =
      builder::Registry{*airlock::ImageRef::parse("r.test/app"), has_login, transport, session}.resolve();
  return 0;
}
