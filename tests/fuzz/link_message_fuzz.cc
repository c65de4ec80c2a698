// Whatever another machine sends, what is understood can be sent on, and is then understood the same way.
#include <cstdlib>

#include "link/calls.h"
#include "link/renewal.h"

namespace airlock::link {
namespace {

template <typename Message>
void check_round_trip(std::string_view bytes, Result<Message> (*parse)(std::string_view)) {
  const auto message = parse(bytes);
  const Result<std::string> once = message ? Result<std::string>{encode(*message)} : Failure{message.error()};
  if (!once) return;
  const auto again = parse(*once);
  if (!again || Result<std::string>{encode(*again)}.value_or("") != *once) std::abort();
}

}  // namespace
}  // namespace airlock::link

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  namespace link = airlock::link;
  const std::string_view bytes{reinterpret_cast<const char*>(data), size};
  link::check_round_trip(bytes, link::parse_call);
  link::check_round_trip(bytes, link::parse_reply);
  link::check_round_trip(bytes, link::parse_renewal);
  link::check_round_trip(bytes, link::parse_report);
  link::check_round_trip(bytes, link::parse_verdict);
  return 0;
}
