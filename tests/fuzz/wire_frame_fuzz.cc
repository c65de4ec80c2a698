// The frames that come out are exactly the bytes that went in, however those were cut.
#include <cstdlib>

#include "wire/frame.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace airlock::wire;  // NOLINT(google-build-using-namespace)
  if (size == 0) return 0;
  const size_t step = size_t{data[0]} + 1;
  const std::string_view input{reinterpret_cast<const char*>(data) + 1, size - 1};

  FrameDecoder decoder;
  std::string again;
  std::string_view unread = input;
  while (const auto frame = decoder.next()) {
    if (*frame) {
      const FrameHeader header = frame_header((*frame)->kind, (*frame)->body.size());
      again.append(header.data(), header.size()).append((*frame)->body);
      continue;
    }
    if (unread.empty()) break;
    const std::span<char> space = decoder.space();
    if (space.empty() || space.size() > 2 * kMaxFrameSize) std::abort();
    const size_t count = unread.copy(space.data(), std::min(step, space.size()));
    decoder.filled(count);
    unread.remove_prefix(count);
  }
  if (!input.starts_with(again)) std::abort();
  return 0;
}
