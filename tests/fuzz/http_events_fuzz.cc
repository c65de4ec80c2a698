// However a stream is cut, it gives the same events, and each survives being written and read again.
#include <cstdint>
#include <cstdlib>

#include "http/events.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using airlock::http::EventParser;
  const std::string_view text{reinterpret_cast<const char*>(data), size};
  const auto whole = EventParser{256}.feed(text);
  if (!whole) return 0;

  EventParser parser{256};
  std::vector<airlock::http::Event> pieced;
  for (const char byte : text) {
    const auto events = parser.feed({&byte, 1}).value();
    pieced.insert(pieced.end(), events.begin(), events.end());
  }
  if (pieced != *whole) std::abort();

  for (const auto& event : *whole) {
    const auto written = format_event(event);
    if (written && EventParser{SIZE_MAX}.feed(*written).value() != std::vector{event}) std::abort();
  }
  return 0;
}
