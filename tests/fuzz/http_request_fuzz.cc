// A request arrives in pieces of the size that the first byte gives. The parser never waits on more than its
// limit, and its body lies within the bytes that it used.
#include <cstdint>
#include <cstdlib>

#include "http/parser.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using airlock::http::Parser;
  constexpr size_t kLimit = 256;
  if (size == 0) return 0;
  const size_t stride = data[0] + 1;
  std::string_view rest{reinterpret_cast<const char*>(data) + 1, size - 1};

  Parser parser{Parser::Kind::kRequest, kLimit};
  for (std::string held; !parser.done();) {
    const auto step = parser.feed(held);
    if (!step) return 0;
    if (step->used > held.size() || step->body.size() > step->used) std::abort();
    held.erase(0, step->used);
    if (step->used > 0) continue;
    if (held.size() > kLimit) std::abort();
    if (rest.empty()) break;
    held += rest.substr(0, stride);
    rest.remove_prefix(std::min(stride, rest.size()));
  }
  return 0;
}
