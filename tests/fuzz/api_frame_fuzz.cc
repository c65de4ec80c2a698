// Any text is a client's frame, or is refused with an error frame that is itself valid JSON.
#include <cstdint>
#include <cstdlib>

#include "api/native/frames.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  namespace api = airlock::api;
  const auto frame = api::native::ClientFrame::parse({reinterpret_cast<const char*>(data), size});
  if (frame) {
    if (frame->seq < 0 || frame->data.size() > size) std::abort();
  } else if (!api::JsonDocument::parse(api::native::error_frame("code", frame.error()).json.text())) {
    std::abort();
  }
  return 0;
}
