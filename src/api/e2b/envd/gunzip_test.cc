#include "api/e2b/envd/gunzip.h"

#include <rapidcheck.h>
#include <zlib.h>

#include "base/test_support.h"
#include "base/units.h"

namespace airlock::api::e2b::envd {
namespace {

std::string gzip(std::string plain) {
  z_stream stream{};
  EXPECT_EQ(deflateInit2(&stream, 1, Z_DEFLATED, 16 + MAX_WBITS, 8, Z_DEFAULT_STRATEGY), Z_OK);
  std::string packed(::deflateBound(&stream, plain.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(plain.data());
  stream.avail_in = static_cast<uInt>(plain.size());
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = static_cast<uInt>(packed.size());
  EXPECT_EQ(::deflate(&stream, Z_FINISH), Z_STREAM_END);
  packed.resize(stream.total_out);
  ::deflateEnd(&stream);
  return packed;
}

Result<std::string> gunzip(std::string_view packed, size_t piece_size = kMiB) {
  Gunzip decoder;
  std::string plain;
  for (size_t at = 0; at < packed.size(); at += piece_size) {
    std::string_view input = packed.substr(at, piece_size);
    for (std::string_view output = "-"; !output.empty(); plain += output) {
      TRY(output, decoder.inflate(input));
      EXPECT_LE(output.size(), 256 * kKiB);
    }
    EXPECT_EQ(input, "");
  }
  TRY(decoder.finish());
  return plain;
}

TEST(Gunzip, GivesEveryMemberHoweverTheInputIsCut) {
  EXPECT_TRUE(rc::check([](const std::string& first, const std::string& second) {
    RC_ASSERT(must(gunzip(gzip(first) + gzip(second), *rc::gen::inRange<size_t>(1, 100))) == first + second);
  }));
}

TEST(Gunzip, WhatExpandsAThousandfoldComesInPieces) {
  const std::string zeros(4 * kMiB, '\0');
  EXPECT_TRUE(must(gunzip(gzip(zeros))) == zeros);
}

TEST(Gunzip, InputThatIsCutShortChangedOrFollowedByMoreIsAnError) {
  std::string packed = gzip("some text");
  for (size_t size = 0; size < packed.size(); ++size) {
    EXPECT_THAT(gunzip(packed.substr(0, size)), FailsWith(Code::kInvalid, "ends in the middle")) << size;
  }
  EXPECT_THAT(gunzip(packed + "more"), FailsWith(Code::kInvalid, "not valid gzip"));
  ++packed[packed.size() - 5];
  EXPECT_THAT(gunzip(packed), FailsWith(Code::kInvalid, "not valid gzip"));
}

}  // namespace
}  // namespace airlock::api::e2b::envd
