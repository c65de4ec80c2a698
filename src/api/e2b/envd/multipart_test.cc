#include "api/e2b/envd/multipart.h"

#include <rapidcheck.h>

#include "api/e2b/envd/limits.h"
#include "base/test_support.h"

namespace airlock::api::e2b::envd {
namespace {

using Files = std::vector<std::pair<std::string, std::string>>;

Result<Files> parse(std::string_view body, size_t piece_size = kMiB) {
  MultipartParser parser = must(MultipartParser::make("bound"));
  Files files;
  while (true) {
    TRY(const auto step, parser.next());
    if (const auto* part = std::get_if<MultipartParser::Part>(&step)) {
      files.emplace_back(part->filename, "");
    } else if (const auto* content = std::get_if<MultipartParser::Content>(&step)) {
      files.back().second += content->bytes;
    } else if (!body.empty()) {
      parser.feed(body.substr(0, piece_size));
      body.remove_prefix(std::min(piece_size, body.size()));
    } else {
      TRY(parser.finish());
      return files;
    }
  }
}

std::string format(const Files& files) {
  std::string body;
  for (const auto& [name, content] : files) {
    body +=
        fmt::format("--bound\r\nContent-Disposition: form-data; name=\"file\"; filename=\"{}\"\r\n\r\n{}\r\n",
                    name, content);
  }
  return body + "--bound--";
}

std::string filename_of(std::string spelled) {
  return must(parse(format({{std::move(spelled), ""}}))).at(0).first;
}

TEST(Multipart, GivesTheSameFilesHoweverTheBodyIsCut) {
  EXPECT_TRUE(rc::check([] {
    const auto near_miss = rc::gen::element<std::string>("\r\n", "\r", "--", "-", "boun", "x", "\r\n--boun");
    Files files;
    for (int left = *rc::gen::inRange(0, 4); left > 0; --left) {
      files.emplace_back(fmt::format("a/{}", left), "");
      for (const auto& each : *rc::gen::container<std::vector<std::string>>(near_miss))
        files.back().second += each;
    }
    RC_ASSERT(must(parse(format(files), *rc::gen::inRange<size_t>(1, 200))) == files);
  }));
}

TEST(Multipart, ABodyThatIsCutShortAnywhereIsAnError) {
  const std::string body = format({{"a", "one"}, {"b", "two"}});
  for (size_t size = 0; size < body.size(); ++size) {
    EXPECT_THAT(parse(body.substr(0, size)), FailsWith(Code::kInvalid, "closing boundary")) << size;
  }
}

TEST(Multipart, SkipsWhatSurroundsTheParts) {
  EXPECT_EQ(must(parse("before\r\n" + format({{"a", "one"}}) + "\r\nafter\r\n--bound\r\n")),
            (Files{{"a", "one"}}));
}

TEST(Multipart, AFilenameIsReadAsEachClientWritesIt) {
  EXPECT_EQ(filename_of("/a b/ü;=.txt"), "/a b/ü;=.txt");
  EXPECT_EQ(filename_of("say %22hi%22"), R"(say "hi")");
  EXPECT_EQ(filename_of("100%25%2F%0A"), "100%25%2F%0A");
  EXPECT_EQ(filename_of(R"(python\\n\\)"), R"(python\n\)");
  EXPECT_EQ(filename_of(R"(script\n\)"), R"(script\n\)");
  EXPECT_EQ(filename_of(R"(go\"s\")"), R"(go"s")");
}

TEST(Multipart, APartsHeadersAreBounded) {
  const size_t room = kMostPartHeadBytes - (format({{"", ""}}).size() - std::strlen("--bound\r\n--bound--"));
  EXPECT_TRUE(parse(format({{std::string(room, 'a'), ""}})));
  EXPECT_THAT(parse(format({{std::string(room + 1, 'a'), ""}})), FailsWith(Code::kTooLarge, "headers"));
}

TEST(Multipart, WhatWouldCorruptAFileIsRefused) {
  EXPECT_THAT(parse(format({{"a", "\r\n--boundless\r\n\r\n"}})), FailsWith(Code::kInvalid, "inside a part"));
  EXPECT_THAT(parse("--bound\r\nContent-Transfer-Encoding: base64\r\n\r\naGk=\r\n--bound--"),
              FailsWith(Code::kInvalid, "binary"));
  EXPECT_THAT(MultipartParser::make(""), FailsWith(Code::kInvalid, "boundary"));
}

}  // namespace
}  // namespace airlock::api::e2b::envd
