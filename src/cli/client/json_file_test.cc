#include "cli/client/json_file.h"

#include "base/test_support.h"

namespace airlock::cli {
namespace {

TEST(JsonFile, ReadsTheSameWhicheverEditorSavedIt) {
  const boost::json::value expected = must(parse_json_file(R"({"a":["é"]})"));
  std::string utf16 = "\xFF\xFE";
  for (const char c : std::string_view{"{\"a\":\r\n[\"\xE9\"]}"}) utf16 += {c, '\0'};
  for (const std::string& content : {std::string{"\xEF\xBB\xBF{\r\n\t\"a\": [\"é\"]\r\n}\r\n\r\n"}, utf16,
                                     std::string{"// why\r{\"a\": [\"é\", /* \"b\" */],} // end"}}) {
    EXPECT_EQ(must(parse_json_file(content)), expected) << content;
  }
}

TEST(JsonFile, AnErrorGivesItsLineAndColumnAndCause) {
  for (const auto& [content, words] : std::initializer_list<std::pair<const char*, const char*>>{
           {"{\r\n  \"é\": 1 \"b\": 2}", "line 2, column 10: not valid JSON"},
           {"{\n  “a”: 1}", "line 2, column 3: JSON takes only straight double quotes"},
           {"{\"a\": [1,\n 2]\n\n", "line 2, column 4: the JSON ends too soon"},
           {"{\"a\":/ 1}", "line 1, column 6: not valid JSON"},
           {"{} /* open", "line 1, column 4: more follows"},
           {"{}\n{}", "line 2, column 1: more follows"},
           {"{\"a\": \"caf\xE9\"}", "save the file as UTF-8"},
           {"{\"deny\": [1],\n \"deny\": [2]}", "line 2, column 2: \"deny\" comes twice"},
           {" \n", "empty"}}) {
    EXPECT_THAT(parse_json_file(content), FailsWith(Code::kInvalid, words));
  }
}

TEST(JsonFile, WhatIsWrittenReadsBackAndCannotSteerATerminal) {
  const boost::json::value value =
      must(parse_json_file(fmt::format(R"({{"\u009b":[{{"a":"\u001b{:x<99}"}},{{}}],"b":[1,2]}})", "")));
  const std::string text = format_json_file(value);
  EXPECT_EQ(must(parse_json_file(text)), value);
  EXPECT_THAT(text, testing::EndsWith("\n  ],\n  \"b\": [1,2]\n}\n"));
  EXPECT_EQ(text.find_first_of("\x1b\x9b"), std::string::npos);
}

}  // namespace
}  // namespace airlock::cli
