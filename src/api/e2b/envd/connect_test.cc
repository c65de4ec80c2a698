#include "api/e2b/envd/connect.h"

#include <rapidcheck.h>

#include "api/e2b/envd/limits.h"
#include "base/test_support.h"

namespace airlock::api::e2b::envd {
namespace {

using namespace std::string_literals;  // NOLINT(google-build-using-namespace): literals only.

TEST(ConnectFrames, AHeadGivesTheLengthOfAnyMessage) {
  EXPECT_TRUE(rc::check([](const std::string& text) {
    const Json message{text + std::string(*rc::gen::inRange(0, 70'000), 'x')};
    const std::string frame = message_frame(message);
    RC_ASSERT(must(parse_frame_head(frame.substr(0, kFrameHeadBytes))) == message.text().size());
    RC_ASSERT(frame.substr(kFrameHeadBytes) == message.text());
  }));
}

TEST(ConnectFrames, AMessageMayBeAsLongAsTheLimitAndNoLonger) {
  EXPECT_EQ(must(parse_frame_head("\0\x01\x80\0\0"s)), kMostMessageBytes);
  EXPECT_THAT(parse_frame_head("\0\x01\x80\0\x01"s), FailsWith(Code::kTooLarge, "at most"));
  EXPECT_THAT(parse_frame_head("\0\xff\xff\xff\xff"s), FailsWith(Code::kTooLarge, "at most"));
}

TEST(ConnectFrames, AHeadThatIsShortOrHasFlagsIsRefused) {
  EXPECT_THAT(parse_frame_head("\0\0\0\0"s), FailsWith(Code::kInvalid, "inside a frame"));
  EXPECT_THAT(parse_frame_head("\x01\0\0\0\x02"s), FailsWith(Code::kUnsupported, "compressed"));
  EXPECT_THAT(parse_frame_head("\x02\0\0\0\x02"s), FailsWith(Code::kInvalid, "flags"));
}

TEST(ConnectFrames, TheLastOneCarriesTheError) {
  EXPECT_EQ(end_frame({}), "\x02\0\0\0\x02{}"s);
  EXPECT_EQ(end_frame(fail(Code::kNotFound, "\"a\"")).substr(kFrameHeadBytes),
            R"({"error":{"code":"not_found","message":"\"a\""}})");
}

TEST(CallOptions, ComeFromTheHeaders) {
  const auto options = must(CallOptions::parse({{"authorization", "Basic cm9vdDo="},
                                                {"connect-timeout-ms", "1500"},
                                                {"keepalive-ping-interval", "50"},
                                                {"Content-Encoding", "identity"}}));
  EXPECT_EQ(options.user, "root");
  EXPECT_EQ(options.timeout, 1500ms);
  EXPECT_EQ(options.keepalive, 50s);
}

TEST(CallOptions, ZeroIsTheDefaultAndAHugeTimeoutDoesNotWrap) {
  const auto zero = must(CallOptions::parse({{"Connect-Timeout-Ms", "0"}, {"Keepalive-Ping-Interval", "0"}}));
  EXPECT_EQ(zero.timeout, std::nullopt);
  EXPECT_EQ(zero.keepalive, 90s);
  EXPECT_EQ(must(CallOptions::parse({{"Connect-Timeout-Ms", "18446744073709551615"}})).timeout, 3650 * 24h);
}

TEST(CallOptions, WhatCannotBeHonouredIsRefused) {
  EXPECT_THAT(CallOptions::parse({{"Connect-Timeout-Ms", "-1"}}), FailsWith(Code::kInvalid, "whole number"));
  EXPECT_THAT(CallOptions::parse({{"Authorization", "Basic root"}}), FailsWith(Code::kInvalid, "colon"));
  EXPECT_THAT(CallOptions::parse({{"Connect-Content-Encoding", "gzip"}}),
              FailsWith(Code::kUnsupported, "identity"));
}

}  // namespace
}  // namespace airlock::api::e2b::envd
