#include "wire/frame.h"

#include <rapidcheck.h>

#include "base/test_support.h"

namespace airlock::wire {
namespace {

using Frames = std::vector<std::pair<bool, std::string>>;

std::string encode(bool data, std::string_view body) {
  const FrameHeader header = frame_header(data ? Frame::Kind::kData : Frame::Kind::kMessage, body.size());
  return std::string{header.data(), header.size()}.append(body);
}

Result<Frames> decode(std::string_view bytes, size_t step) {
  FrameDecoder decoder;
  Frames frames;
  while (true) {
    TRY(const auto frame, decoder.next());
    if (frame) {
      frames.emplace_back(frame->kind == Frame::Kind::kData, frame->body);
      continue;
    }
    if (bytes.empty()) return frames;
    const std::span<char> space = decoder.space();
    const size_t count = bytes.copy(space.data(), std::min(step, space.size()));
    decoder.filled(count);
    bytes.remove_prefix(count);
  }
}

TEST(FrameDecoder, GivesTheSameFramesHoweverTheStreamIsCut) {
  EXPECT_TRUE(rc::check([](Frames frames) {
    std::string bytes;
    for (auto& [data, body] : frames) {
      body.append(*rc::gen::inRange<size_t>(1, 9000), 'x');
      bytes += encode(data, body);
    }
    RC_ASSERT(must(decode(bytes, *rc::gen::inRange<size_t>(3, 20'000))) == frames);
  }));
}

TEST(FrameDecoder, TakesTheLargestFrameAndRefusesALargerOneAtItsHeader) {
  EXPECT_EQ(must(decode(encode(true, std::string(kMaxFrameSize, 'x')), kMiB)).size(), 1);
  EXPECT_THAT(decode(encode(true, std::string(kMaxFrameSize + 1, 'x')).substr(0, 4), 1),
              FailsWith(Code::kUnavailable, "1048577 bytes"));
}

TEST(FrameDecoder, KeepsTheBufferOfAFilesPieceButNotOfTheLargestFrame) {
  for (const size_t size : {kPieceSize, kMaxFrameSize}) {
    const std::string bytes = encode(true, std::string(size, 'x'));
    FrameDecoder decoder;
    std::optional<Frame> frame;
    for (size_t given = 0; !frame; frame = must(decoder.next())) {
      const std::span<char> space = decoder.space();
      const size_t count = bytes.copy(space.data(), space.size(), given);
      decoder.filled(count);
      given += count;
    }
    const char* const buffer = frame->body.data() - sizeof(FrameHeader);
    EXPECT_EQ(decoder.space().data() == buffer, size == kPieceSize);
  }
}

TEST(FrameDecoder, RefusesAnEmptyFrame) {
  EXPECT_THAT(decode(encode(true, ""), 4), FailsWith(Code::kUnavailable, "0 bytes"));
}

TEST(FrameHeader, KeepsTheLayoutThatOldAgentsExpect) {
  EXPECT_THAT(frame_header(Frame::Kind::kMessage, 0x010203), testing::ElementsAre(0, 1, 2, 3));
  EXPECT_THAT(frame_header(Frame::Kind::kData, 5), testing::ElementsAre('\x80', 0, 0, 5));
}

}  // namespace
}  // namespace airlock::wire
