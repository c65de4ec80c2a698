// Whatever a gateway sends, what comes out is within the limits. In both directions, what was understood once
// is understood the same way again.
#include <algorithm>
#include <array>
#include <cstdlib>

#include "wire/frame.h"
#include "wire/gateway.h"

namespace airlock::wire {
namespace {

bool is_tame(std::string_view text) {
  return text.size() <= egress::kLongestDecisionText &&
         std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~'; });
}

template <typename Message>
void check_round_trip(const Message& message, Result<Message> (*parse)(std::string_view)) {
  const auto frame = to_frame(message);
  if (!frame) return;
  const auto again = parse(std::string_view{*frame}.substr(sizeof(FrameHeader)));
  if (!again || *again != message) std::abort();
}

void check(std::string_view body) {
  if (const auto message = parse_to_gateway(body)) check_round_trip(*message, parse_to_gateway);
  const auto message = parse_from_gateway(body);
  if (!message) return;
  check_round_trip(*message, parse_from_gateway);
  const auto* const decisions = std::get_if<Decisions>(&*message);
  if (decisions == nullptr) return;
  if (decisions->size() > egress::kMostPendingDecisions) std::abort();
  for (const egress::Decision& one : *decisions) {
    if (one.count == 0 ||
        !std::ranges::all_of(std::array{one.host, one.method, one.path, one.rule, one.detail}, is_tame)) {
      std::abort();
    }
  }
}

}  // namespace
}  // namespace airlock::wire

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  airlock::wire::check({reinterpret_cast<const char*>(data), size});
  return 0;
}
