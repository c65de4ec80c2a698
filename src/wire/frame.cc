#include "wire/frame.h"

#include <endian.h>

#include <algorithm>
#include <bit>
#include <cstring>

namespace airlock::wire {
namespace {

constexpr uint32_t kDataBit = uint32_t{1} << 31;

// Reading only this far past a frame keeps what has to be moved afterwards small.
constexpr size_t kReadAhead = 4 * kKiB;

// A file's pieces share one buffer. A larger one is given up as soon as it is not needed.
constexpr size_t kMostKept = kPieceSize + 2 * kReadAhead;

}  // namespace

FrameHeader frame_header(Frame::Kind kind, size_t size) {
  const uint32_t word = static_cast<uint32_t>(size) | (kind == Frame::Kind::kData ? kDataBit : 0);
  return std::bit_cast<FrameHeader>(htobe32(word));
}

Result<std::optional<Frame>> FrameDecoder::next() {
  uint32_t word = 0;
  if (end_ - begin_ < sizeof word) return std::nullopt;
  std::memcpy(&word, buffer_.get() + begin_, sizeof word);
  word = be32toh(word);
  const size_t size = word & ~kDataBit;
  if (size == 0 || size > kMaxFrameSize) return fail(Code::kUnavailable, "a frame of {} bytes", size);

  awaited_ = sizeof word + size;
  if (end_ - begin_ < awaited_) return std::nullopt;
  const Frame frame{.kind = (word & kDataBit) != 0 ? Frame::Kind::kData : Frame::Kind::kMessage,
                    .body = {buffer_.get() + begin_ + sizeof word, size}};
  begin_ += std::exchange(awaited_, 0);
  return frame;
}

std::span<char> FrameDecoder::space() {
  const size_t held = end_ - begin_;
  const size_t wanted = std::max(awaited_, held) + kReadAhead;
  if (wanted > capacity_ || (capacity_ > kMostKept && wanted <= kMostKept)) {
    auto fitting = std::make_unique_for_overwrite<char[]>(wanted);
    std::copy_n(buffer_.get() + begin_, held, fitting.get());
    buffer_ = std::move(fitting);
    capacity_ = wanted;
  } else if (begin_ > 0) {
    std::memmove(buffer_.get(), buffer_.get() + begin_, held);
  }
  begin_ = 0;
  end_ = held;
  return {buffer_.get() + held, wanted - held};
}

}  // namespace airlock::wire
