#include "cli/client/env_file.h"

#include "base/test_support.h"

namespace airlock::cli {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

TEST(EnvFile, ReadsTheSameWhicheverEditorSavedIt) {
  const Variables expected{{"A", "1"}, {"B", "é"}};
  for (const std::string& content : {
           std::string{"A=1\nB=é"},
           std::string{"\xEF\xBB\xBF"
                       "A=1\r\nB=é\r\n\r\n"},
           std::string{"A=1\rB=é\r"},
           std::string{"# note\n  export A = 1  # why\n\n\texport\tB=\"é\" # too\n"},
           std::string{"\xFF\xFE"
                       "A\0=\0"
                       "1\0\r\0\n\0B\0=\0\xE9\0",
                       18},
       }) {
    EXPECT_EQ(must(parse_env_file(content)), expected) << content;
  }
}

TEST(EnvFile, KeepsWhatQuotesHoldAndExpandsNothing) {
  const auto variables = must(parse_env_file(R"(
    EMPTY=
    URL=http://h/#top?a=b
    JSON={"a": "$b"}
    SINGLE=' a\n # "b" '
    DOUBLE="a\n\"b\"\\ \d $HOME"
    LINES="one
two"
    URL2 = it's
  )"));
  EXPECT_EQ(variables, (Variables{{"EMPTY", ""},
                                  {"URL", "http://h/#top?a=b"},
                                  {"JSON", R"({"a": "$b"})"},
                                  {"SINGLE", R"( a\n # "b" )"},
                                  {"DOUBLE", "a\n\"b\"\\ \\d $HOME"},
                                  {"LINES", "one\ntwo"},
                                  {"URL2", "it's"}}));
}

TEST(EnvFile, NamesTheLineAtFaultAndNeverShowsAValue) {
  for (const char* line :
       {"KEY: secret", "1A=secret", "=secret", "A=\"secret", "A='secret'x", "A=secret\xE9"}) {
    const auto parsed = parse_env_file(std::string{"OK='one\r\ntwo'\r\n"} + line);
    ASSERT_THAT(parsed, FailsWith(Code::kInvalid, "line 3: ")) << line;
    EXPECT_THAT(parsed.error().message, Not(HasSubstr("secret")));
  }
}

TEST(Variables, FromFlagsWinOverFilesAndABareNameIsInherited) {
  const TempDir folder;
  must(replace_file(folder / "env", "A=file\nB=file\nAIRLOCK_TEST_UNSET\n", 0600));
  ::setenv("AIRLOCK_TEST_SET", "own", 1);
  EXPECT_EQ(
      must(collect_variables({.variables = {"A= 'x'=", "AIRLOCK_TEST_SET"}, .files = {folder / "env"}})),
      (Variables{{"A", " 'x'="}, {"B", "file"}, {"AIRLOCK_TEST_SET", "own"}}));
}

}  // namespace
}  // namespace airlock::cli
