#include "cli/text_formats.h"

#include <rapidcheck.h>

#include "base/child.h"
#include "base/test_support.h"

namespace airlock::cli {
namespace {

TEST(Sizes, AreReadAsDockerAndKubectlSpellThem) {
  for (const char* text : {"1536m", "1536M", "1.5g", "1.5Gi", "1.5 GB", "1.5GiB", "1572863k"}) {
    EXPECT_EQ(must(parse_mebibytes(text)), 1536) << text;
  }
  for (const char* text : {"", "512", "g", "0m", "-1g", "1,5g", "1.2.3g", "1x", "1e3m", "5000t"}) {
    EXPECT_FALSE(parse_mebibytes(text)) << text;
  }
}

TEST(Timeouts, AreSecondsUnlessTheyHaveAUnit) {
  EXPECT_EQ(must(parse_timeout("90")), "90s");
  EXPECT_EQ(must(parse_timeout(".5H")), "0.5h");
  for (const char* text : {"", "0", "-1s", "5ms", "1m30s", "1.s"}) EXPECT_FALSE(parse_timeout(text)) << text;
}

TEST(ShellQuote, GivesAShellBackExactlyTheText) {
  EXPECT_TRUE(rc::check([] {
    const auto text = *rc::gen::container<std::string>(rc::gen::elementOf(std::string{"a'\"\\$ \n*~#=:/"}));
    return must(run_and_capture({.argv = {"sh", "-c", "printf %s " + shell_quote(text)}})).output == text;
  }));
}

TEST(Bytes, TakeTheLargestUnitThatFits) {
  EXPECT_EQ(format_bytes(1023), "1023 B");
  EXPECT_EQ(format_bytes(1024), "1.0 KiB");
  EXPECT_EQ(format_bytes(3 << 19), "1.5 MiB");
  EXPECT_EQ(format_bytes(UINT64_MAX), "16777216.0 TiB");
}

TEST(Table, AlignsItsColumnsAndLetsNoCellSteerTheTerminal) {
  EXPECT_EQ(format_table({{"NAME", "STATE"}, {"é", "on"}, {"\x1b[\n", ""}}),
            "NAME        STATE\n"
            "é           on\n"
            "\\x1b[\\x0a\n");
}

}  // namespace
}  // namespace airlock::cli
