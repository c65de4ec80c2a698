// Any bytes are the head of a frame within the limit, or an error that fits in a last frame; and any headers
// give a call times that a clock can add.
#include <cstdint>
#include <cstdlib>

#include "api/e2b/envd/connect.h"
#include "api/e2b/envd/limits.h"
#include "model/time_text.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  namespace envd = airlock::api::e2b::envd;
  const std::string text{reinterpret_cast<const char*>(data), size};
  if (envd::parse_frame_head(text.substr(0, envd::kFrameHeadBytes)).value_or(0) > envd::kMostMessageBytes) {
    std::abort();
  }
  const std::string last = envd::end_frame(airlock::fail(airlock::Code::kInvalid, "{}", text));
  if (!airlock::api::JsonDocument::parse(last.substr(envd::kFrameHeadBytes))) std::abort();

  const auto is_sane = [](airlock::Duration span) {
    return span.count() > 0 && span <= airlock::kLongestDuration;
  };
  for (const char* name : {"Authorization", "Connect-Timeout-Ms", "Keepalive-Ping-Interval"}) {
    const auto options = envd::CallOptions::parse({{name, text}});
    if (options && !(is_sane(options->keepalive) && is_sane(options->timeout.value_or(options->keepalive)))) {
      std::abort();
    }
  }
  return 0;
}
