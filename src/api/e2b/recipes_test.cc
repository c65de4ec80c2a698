#include "api/e2b/recipes.h"

#include "base/test_support.h"

namespace airlock::api::e2b {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

Result<Recipe> recipe_of(std::string_view json) {
  return read_recipe(must(JsonDocument::parse(json)).root());
}
Result<BuildTarget> target_of(std::string_view json) {
  return read_target(must(JsonDocument::parse(json)).root());
}

TEST(E2bTags, DefaultAndLatestStayTwoTags) {
  EXPECT_THAT(must(target_of(R"({"alias":"team/Web"})")).tags, ElementsAre("latest"));
  EXPECT_THAT(must(target_of(R"({"name":"web:default","tags":["latest","web:v1","v1"]})")).tags,
              ElementsAre("latest", "default", "v1"));
  for (const char* const tag : {":a", "web:", "other:a", "a b", ""}) {
    EXPECT_THAT(target_of(fmt::format(R"({{"name":"web","tags":["{}"]}})", tag)),
                FailsWith(Code::kInvalid, "no tag of web"));
  }
}

TEST(E2bRecipes, TheDefaultImageIsBaseAndAnyOtherGetsAnAccount) {
  const recipe::Stage ours = must(recipe_of(R"({"fromImage":"e2bdev/base"})")).stages.at(0);
  EXPECT_EQ(std::get<recipe::OtherTemplate>(ours.source).reference, "base");
  EXPECT_THAT(ours.steps, IsEmpty());

  const recipe::Stage other =
      must(recipe_of(R"({"fromImage":"a","steps":[{"type":"USER","args":["b"]}]})")).stages.at(0);
  EXPECT_EQ(std::get<recipe::OfferUser>(other.steps.at(0).action).name, "user");
  EXPECT_EQ(other.steps.at(1).label, "1");  // Clients find the line of their own program by it.
}

TEST(E2bRecipes, WhatIsWrongIsNamed) {
  for (const auto& [json, words] : {
           std::pair{R"({"steps":[{"type":"EXPOSE","args":["80"]}]})", "steps[0].type is EXPOSE"},
           {R"({"steps":[{"type":"RUN"}]})", "of RUN must have 1 to 2"},
           {R"({"steps":[{"type":"ENV","args":["A"]}]})", "pairs"},
           {R"({"steps":[{"type":"COPY","args":["a","b"]}]})", "filesHash"},
           {R"({"steps":[{"type":"COPY","args":["a","b","","9"],"filesHash":"a"}]})", "octal"},
           {R"({"fromImage":"a","fromTemplate":"b"})", "with fromTemplate"},
       }) {
    EXPECT_THAT(recipe_of(json), FailsWith(Code::kInvalid, words));
  }
  EXPECT_THAT(recipe_of(R"({"fromImage":"a","fromImageRegistry":{"type":"aws"}})"),
              FailsWith(Code::kUnsupported, "get-login-password"));
}

}  // namespace
}  // namespace airlock::api::e2b
