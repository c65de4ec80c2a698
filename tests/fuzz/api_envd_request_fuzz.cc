// Any JSON is each of envd's requests or is refused, and any text is a range within the file or is ignored.
#include <cstdint>
#include <cstdlib>
#include <tuple>

#include "api/e2b/envd/replies.h"
#include "api/e2b/envd/requests.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  namespace envd = airlock::api::e2b::envd;
  using airlock::api::JsonDocument;
  const std::string text{reinterpret_cast<const char*>(data), size};
  if (const auto range = envd::read_range(text, 1000)) {
    if (range->offset > 1000 || *range->length > 1000 - range->offset) std::abort();
  }
  std::ignore = envd::read_metadata({{"X-Metadata-" + text, text}});
  if (!airlock::http::check_headers({{"Content-Disposition", envd::disposition_of(text)}})) std::abort();

  const auto document = JsonDocument::parse(text);
  if (!document) return 0;
  const auto request = document->root();
  if (const auto spec = envd::read_start(request)) {
    if (!JsonDocument::parse(envd::process_json({.spec = *spec}).text())) std::abort();
  }
  if (const auto input = envd::read_input(request); input && input->data.size() > size) std::abort();
  if (envd::read_depth(request) == 0U) std::abort();
  if (const auto watch = envd::read_watch(request, ""); watch && watch->directory.path.empty()) std::abort();
  std::ignore = envd::read_selector(request);
  std::ignore = envd::read_signal(request);
  std::ignore = envd::read_watcher_id(request);
  return 0;
}
