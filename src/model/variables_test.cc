#include "model/variables.h"

#include <rapidcheck.h>

#include <regex>

#include "base/test_support.h"
#include "model/glob.h"

namespace airlock {
namespace {

std::string expanded(std::string_view word) {
  return must(
      expand_variables(word, {{"A", "a"}, {"EMPTY", ""}, {"S", "foobarbaz"}, {"P", "/é/b*c"}, {"D", "$A"}}));
}

TEST(Variables, AreReplacedOnceAndAMissingOneIsEmpty) {
  EXPECT_EQ(expanded("$A/${A}_x/$A_x/$D"), "a/a_x//$A");
}

TEST(Variables, LeaveOtherDollarsAndBackslashesAlone) {
  for (const char* word : {"$(date)", "$", "a$ b", "$1", "${{ x }}", "${}", "C:\\dir\\", "'\"}"}) {
    EXPECT_EQ(expanded(word), word);
  }
  EXPECT_EQ(expanded(R"(\$A \\$A \${A})"), R"($A \a ${A})");
}

TEST(Variables, TellAnEmptyOneFromAMissingOneOnlyWithoutAColon) {
  EXPECT_EQ(expanded("${A:-w},${EMPTY:-w},${NONE:-w}"), "a,w,w");
  EXPECT_EQ(expanded("${A-w},${EMPTY-w},${NONE-w}"), "a,,w");
  EXPECT_EQ(expanded("${A:+w},${EMPTY:+w},${NONE:+w}"), "w,,");
  EXPECT_EQ(expanded("${A+w},${EMPTY+w},${NONE+w}"), "w,w,");
  EXPECT_EQ(expanded("${A:?},${EMPTY?}"), "a,");
  EXPECT_EQ(expanded(R"(${NONE:-${EMPTY:-$A\}}})"), "a}");
  EXPECT_THAT(expand_variables("${E:?name it}", {{"E", ""}}), FailsWith(Code::kInvalid, "E: name it"));
  EXPECT_THAT(expand_variables("${E?}", {}), FailsWith(Code::kInvalid, "E: it must be set"));
}

TEST(Variables, TakePatternsAsDockersReferenceShows) {
  EXPECT_EQ(expanded("${S#f*b} ${S##f*b} ${S%b*} ${S%%b*}"), "arbaz az foobar foo");
  EXPECT_EQ(expanded("${S/ba/fo} ${S//ba/fo} ${S//$A} ${S/o*a/-}"), "fooforbaz fooforfoz foobrbz f-z");
  EXPECT_EQ(expanded("${S#x} ${S%x} ${S/x/y} ${S%*} ${S%%*}"), "foobarbaz foobarbaz foobarbaz foobarbaz ");
  EXPECT_EQ(expanded(R"(${P#/?/} ${P%\**} ${P//\//:} ${P##*/})"), "b*c /é/b :é:b*c b*c");
}

TEST(Variables, ThatAreMalformedAreNamed) {
  EXPECT_THAT(expand_variables("${A", {}), FailsWith(Code::kInvalid, "${A lacks its }"));
  EXPECT_THAT(expand_variables("${A:-${B}", {}), FailsWith(Code::kInvalid, "${A lacks its }"));
  EXPECT_THAT(expand_variables("${A:=x}", {}), FailsWith(Code::kInvalid, "unknown modifier \"=\""));
}

TEST(Variables, HaveBoundsOnSizeDepthAndWork) {
  const Environment half{{"H", std::string(kLongestExpansion / 2, 'a')}};
  EXPECT_EQ(must(expand_variables("$H$H", half)).size(), kLongestExpansion);
  EXPECT_THAT(expand_variables("$H$H.", half), FailsWith(Code::kTooLarge, "expands to more than"));
  EXPECT_THAT(expand_variables("${H//a/$H}", half), FailsWith(Code::kTooLarge, "expands to more than"));
  EXPECT_THAT(expand_variables("${H//*b/}", {{"H", std::string(2000, 'a')}}),
              FailsWith(Code::kTooLarge, "work"));

  std::string word = "x";
  for (int depth = 0; depth < 16; ++depth) word = fmt::format("${{N:-{}}}", word);
  EXPECT_EQ(expanded(word), "x");
  EXPECT_THAT(expand_variables("${N:-" + word + "}", {}), FailsWith(Code::kTooLarge, "nest"));
}

TEST(Variables, AnyQuotedTextExpandsToItself) {
  EXPECT_TRUE(rc::check([] {
    const auto text = *rc::gen::container<std::string>(rc::gen::elementOf(std::string{"$\\{}A:-'"}));
    RC_ASSERT(expanded(quote_variables(text)) == text);
  }));
}

bool matches(std::string_view pattern, Glob::Syntax syntax, std::string_view text) {
  return must(Glob::parse(pattern, syntax)).matches(text);
}

TEST(Glob, OfAPathHasGosSets) {
  constexpr auto kPath = Glob::Syntax::kPath;
  EXPECT_TRUE(matches("arr[[]0].tx?", kPath, "arr[0].txt"));
  EXPECT_TRUE(matches("[a-cà-ü][^a][!b]", kPath, "éb!"));
  EXPECT_FALSE(matches("[^a]", kPath, "a"));
  EXPECT_FALSE(matches("**", kPath, "a/b"));
  for (const char* bad : {"[", "[]", "[a", "[a-]", "[b-a]", "a\\"})
    EXPECT_FALSE(Glob::parse(bad, kPath)) << bad;
}

TEST(Glob, OfATreeAgreesWithTheRegularExpressionThatItStandsFor) {
  using Part = std::pair<std::string, std::string>;
  const std::vector<Part> parts{{"a", "a"},    {"/", "/"},          {"*a", "[^/]*a"},
                                {"?", "[^/]"}, {"**/a", "(.*/)?a"}, {"**b", "(.*/)?b"}};
  EXPECT_TRUE(rc::check([&] {
    std::string pattern = "a";
    std::string expression = "a";
    for (const auto& part :
         *rc::gen::resize(4, rc::gen::container<std::vector<Part>>(rc::gen::elementOf(parts)))) {
      pattern += part.first;
      expression += part.second;
    }
    const Glob glob = must(Glob::parse(pattern, Glob::Syntax::kTree));
    const std::regex oracle{expression};
    std::vector<std::string> texts{"a"};
    for (size_t i = 0; i < 364; ++i) {  // All of up to five more characters.
      const std::string text = texts[i];
      RC_ASSERT(glob.matches(text) == std::regex_match(text, oracle));
      texts.insert(texts.end(), {text + 'a', text + 'b', text + '/'});
    }
  }));
}

}  // namespace
}  // namespace airlock
