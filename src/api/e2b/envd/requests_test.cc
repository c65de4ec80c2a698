#include "api/e2b/envd/requests.h"

#include <rapidcheck.h>

#include "base/test_support.h"

namespace airlock::api::e2b::envd {
namespace {

using ::testing::ElementsAre;
using ::testing::Pair;

template <typename Reader, typename... More>
auto read(Reader reader, std::string_view json, More... more) {
  return reader(must(JsonDocument::parse(json)).root(), more...);
}

TEST(EnvdRequests, AStartHasItsInputOpenUnlessItSaysNot) {
  const auto spec =
      must(read(read_start, R"({"process":{"cmd":"sh","args":["-c",""],"envs":{"A":"b"}},"x":1})"));
  EXPECT_THAT(spec.argv, ElementsAre("sh", "-c", ""));
  EXPECT_THAT(spec.env, ElementsAre(Pair("A", "b")));
  EXPECT_TRUE(spec.open_input);
  EXPECT_FALSE(spec.terminal);
  EXPECT_FALSE(must(read(read_start, R"({"process":{"cmd":"sh"},"stdin":false})")).open_input);
}

TEST(EnvdRequests, AFieldOfTheWrongTypeIsRefusedAndNotIgnored) {
  for (const char* json :
       {R"({})", R"({"process":[]})", R"({"process":{"cmd":"sh","args":"-c"}})",
        R"({"process":{"cmd":"sh","args":[1]}})", R"({"process":{"cmd":"sh","cwd":1}})",
        R"({"process":{"cmd":"sh","envs":{"A":1}}})", R"({"process":{"cmd":"sh"},"stdin":"no"})"}) {
    EXPECT_THAT(read(read_start, json), FailsWith(Code::kInvalid, "must")) << json;
  }
}

TEST(EnvdRequests, ATerminalHasASizeThatFits) {
  EXPECT_EQ(must(read(read_terminal, R"({"pty":{}})"))->columns, 80);
  EXPECT_EQ(must(read(read_terminal, R"({"pty":{"size":{"cols":65535,"rows":"3"}}})"))->rows, 3);
  EXPECT_THAT(read(read_terminal, R"({"pty":{"size":{"cols":65536}}})"), FailsWith(Code::kInvalid, "cols"));
}

TEST(EnvdRequests, ASelectorIsOnePidOrOneTag) {
  EXPECT_EQ(std::get<agent::ByPid>(must(read(read_selector, R"({"process":{"pid":7}})"))).pid, 7U);
  EXPECT_EQ(std::get<agent::ByTag>(must(read(read_selector, R"({"process":{"tag":"a"}})"))).tag, "a");
  for (const char* json :
       {R"({})", R"({"process":{"pid":7,"tag":"a"}})", R"({"process":{"pid":4294967303}})"}) {
    EXPECT_THAT(read(read_selector, json), FailsWith(Code::kInvalid, "must")) << json;
  }
}

TEST(EnvdRequests, InputIsInEitherBase64) {
  EXPECT_EQ(must(read(read_input, R"({"input":{"stdin":"+/8="}})")).data, "\xfb\xff");
  EXPECT_EQ(must(read(read_input, R"({"input":{"pty":"-_8"}})")).data, "\xfb\xff");
  EXPECT_EQ(must(read(read_input, R"({"input":{"stdin":""}})")).data, "");
  EXPECT_THAT(read(read_input, R"({"input":{"stdin":"a"}})"), FailsWith(Code::kInvalid, "base64"));
}

TEST(EnvdRequests, AFieldMayHaveItsNameInTheSchema) {
  EXPECT_TRUE(must(read(read_watch, R"({"include_entry":true})", "")).with_entries);
}

TEST(EnvdRequests, OnlyTheUsersOwnHomeHasAShortName) {
  EXPECT_EQ(must(locate("", "")).path, "~");
  EXPECT_EQ(must(locate("~/a", "")).path, "~/a");
  EXPECT_THAT(locate("~root/a", ""), FailsWith(Code::kInvalid, "another user's home"));
}

TEST(EnvdRequests, MetadataIsPrintableAndBounded) {
  EXPECT_THAT(must(read_metadata({{"x-METADATA-Key", "V"}, {"Other", "x"}})),
              ElementsAre(Pair("e2b.key", "V")));
  EXPECT_TRUE(read_metadata({{"X-Metadata-k", std::string(4095, 'v')}}));
  EXPECT_THAT(read_metadata({{"X-Metadata-k", std::string(4096, 'v')}}), FailsWith(Code::kTooLarge, "4096"));
  EXPECT_THAT(read_metadata({{"X-Metadata-k", "é"}}), FailsWith(Code::kInvalid, "ASCII"));
}

TEST(EnvdRequests, ARangeIsCutToTheFile) {
  const auto range = [](std::string_view header) {
    const auto found = read_range(header, 10);
    return found ? fmt::format("{}+{}", found->offset, *found->length) : "ignored";
  };
  EXPECT_EQ(range("bytes=2-4"), "2+3");
  EXPECT_EQ(range("bytes=2-"), "2+8");
  EXPECT_EQ(range("bytes=0-18446744073709551615"), "0+10");
  EXPECT_EQ(range("bytes=-3"), "7+3");
  EXPECT_EQ(range("bytes=-30"), "0+10");
  EXPECT_EQ(range("bytes=9-"), "9+1");
  EXPECT_EQ(range("bytes=10-"), "10+0");
  for (const char* header : {"bytes=4-2", "bytes=-", "bytes=0-1,3-4", "bytes=1-x", "lines=1-2"}) {
    EXPECT_EQ(range(header), "ignored") << header;
  }
}

TEST(EnvdRequests, NoRangeReachesPastTheFile) {
  EXPECT_TRUE(rc::check([](rc::Maybe<uint64_t> first, rc::Maybe<uint64_t> last, uint64_t size) {
    const auto spell = [](const rc::Maybe<uint64_t>& end) { return end ? std::to_string(*end) : ""; };
    const auto range = read_range(fmt::format("bytes={}-{}", spell(first), spell(last)), size);
    return !range || (range->offset <= size && *range->length <= size - range->offset);
  }));
}

}  // namespace
}  // namespace airlock::api::e2b::envd
