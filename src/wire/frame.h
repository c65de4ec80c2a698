// Frames: four bytes, big-endian, and then a body. The top bit marks raw data, which spares a file's content
// the copies that protobuf would make; the other bits are the body's size.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/result.h"
#include "wire/limits.h"

namespace airlock::wire {

struct Frame {
  enum class Kind { kMessage, kData };

  Kind kind = Kind::kMessage;
  std::string_view body;
};

using FrameHeader = std::array<char, 4>;

// `size` is from 1 to kMaxFrameSize.
FrameHeader frame_header(Frame::Kind kind, size_t size);

template <typename Message>
Result<> append_frame(std::string& out, const Message& message) {
  const size_t size = message.ByteSizeLong();
  if (size > kMaxFrameSize) return fail(Code::kTooLarge, "a message is larger than {} bytes", kMaxFrameSize);
  const FrameHeader header = frame_header(Frame::Kind::kMessage, size);
  out.append(header.data(), header.size());
  message.AppendToString(&out);
  return {};
}

// Cuts a stream into frames, and does no I/O. It holds at most one frame and a little more.
class FrameDecoder {
 public:
  // The next whole frame, which stays valid until space() is called. An error is final.
  Result<std::optional<Frame>> next();

  // Once next() has nothing: where to read into. Then say how much came.
  std::span<char> space();
  void filled(size_t count) { end_ += count; }

  bool empty() const { return begin_ == end_; }

 private:
  std::unique_ptr<char[]> buffer_;
  size_t capacity_ = 0;
  size_t begin_ = 0;
  size_t end_ = 0;
  size_t awaited_ = 0;  // The whole size of the frame at `begin_`, once its header has been accepted.
};

}  // namespace airlock::wire
