#include "api/json.h"

#include <rapidcheck.h>

#include "base/test_support.h"
#include "base/text.h"

namespace airlock::api {
namespace {

std::string canonical(std::string_view text) { return must(JsonDocument::parse(text)).root().canonical(); }
std::string nested(size_t depth) { return std::string(depth, '[') + std::string(depth, ']'); }

std::string array_of_zeros(size_t count) { return Json::array_of(std::vector<int>(count)).text(); }

TEST(Json, WritesEveryKindOfValue) {
  const Json json = Json::object({{"null", std::optional<int>{}},
                                  {"flag", true},
                                  {"number", -7},
                                  {"text", "a\"b\n"},
                                  {"list", Json::array({1, Json::object(), Json::array()})},
                                  {"bytes", Json::base64("hi\n")}});
  EXPECT_EQ(json.text(),
            R"({"null":null,"flag":true,"number":-7,"text":"a\"b\n","list":[1,{},[]],"bytes":"aGkK"})");
}

TEST(Json, ARepeatedKeyIsFoundOnlyWithinOneObject) {
  const auto repeated = JsonDocument::find_repeated_key;
  EXPECT_EQ(repeated(R"({"a":{"a":1,"b":"a"},"b":[{"a":1},{"a":"\":}"}], /* "b": */ "c":1} // "c":)"),
            std::nullopt);
  EXPECT_EQ(repeated(R"({"a":{"b":1},"a" :2})"), R"("a")");
  EXPECT_EQ(repeated(R"([{"a":1,"\u0061":2}])"), R"("\u0061")");
}

TEST(Json, AnyBytesStayOneStringAsAKeyAndAsAValue) {
  EXPECT_TRUE(rc::check([](const std::string& key, const std::string& value) {
    const JsonDocument document = must(JsonDocument::parse(Json::object({{key, value}}).text()));
    RC_ASSERT(document.root().members().size() == 1U);
    RC_ASSERT(document.root()[to_valid_utf8(key)].text() == to_valid_utf8(value));
  }));
}

TEST(JsonView, ReadsWhatIsAbsentOrOfAnotherTypeAsNothing) {
  const JsonDocument document = must(JsonDocument::parse(R"({"a":"1","b":1.5,"c":9223372036854775808})"));
  const JsonView root = document.root();
  EXPECT_FALSE(root["missing"]["deeper"]);
  EXPECT_EQ(root["a"].integer(), std::nullopt);
  EXPECT_EQ(root["b"].integer(), std::nullopt);
  EXPECT_EQ(root["c"].integer(), std::nullopt);
  EXPECT_TRUE(root["a"].items().empty());
}

TEST(JsonView, AWholeNumberIsAnIntegerHoweverItIsSpelt) {
  EXPECT_EQ(must(JsonDocument::parse("2.0")).root().integer(), 2);
  EXPECT_EQ(must(JsonDocument::parse("-1e3")).root().integer(), -1000);
  EXPECT_EQ(must(JsonDocument::parse("1e16")).root().integer(), std::nullopt);
}

TEST(JsonView, TheCanonicalFormIgnoresSpellingButNotMeaning) {
  EXPECT_EQ(canonical(R"({"b": [1, "\u0041"], "a": {}, "c": null})"), canonical(R"({"a":{},"b":[1,"A"]})"));
  EXPECT_NE(canonical("[1,2]"), canonical("[2,1]"));
  EXPECT_NE(canonical("[1,2]"), canonical("[12]"));
  EXPECT_NE(canonical("[1]"), canonical(R"(["1"])"));
  EXPECT_NE(canonical(R"(["a","b"])"), canonical(R"(["a\",\"b"])"));
}

TEST(JsonDocument, RefusesWhatIsNotJson) {
  for (const char* text : {"", "{", "{} {}", "[1,]", "NaN", "\"\xff\"", R"("\ud800")", "/**/1"}) {
    EXPECT_THAT(JsonDocument::parse(text), FailsWith(Code::kInvalid, "not valid JSON")) << text;
  }
}

TEST(JsonDocument, TakesNestingUpToItsLimit) {
  EXPECT_TRUE(JsonDocument::parse(nested(JsonDocument::kMaxDepth)));
  EXPECT_THAT(JsonDocument::parse(nested(JsonDocument::kMaxDepth + 1)), FailsWith(Code::kInvalid, "nested"));
}

TEST(JsonDocument, TakesValuesUpToItsLimitAndCountsNoneInsideAString) {
  EXPECT_TRUE(JsonDocument::parse(array_of_zeros(JsonDocument::kMaxValues - 1)));
  EXPECT_THAT(JsonDocument::parse(array_of_zeros(JsonDocument::kMaxValues)),
              FailsWith(Code::kTooLarge, "values"));
  EXPECT_TRUE(JsonDocument::parse(Json{"\"" + array_of_zeros(JsonDocument::kMaxValues)}.text()));
}

}  // namespace
}  // namespace airlock::api
