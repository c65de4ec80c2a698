#include "api/native/recipe_json.h"

#include <rapidcheck.h>

#include "api/native/errors.h"
#include "api/native/schemas.h"
#include "base/test_support.h"

// Field by field, so that what the writer forgets cannot pass unseen.
namespace airlock::recipe {

#define AIRLOCK_EQUAL_BY(Type, ...)                      \
  static bool operator==(const Type& a, const Type& b) { \
    const auto& tied = [](const Type& whole) {           \
      const auto& [__VA_ARGS__] = whole;                 \
      return std::tie(__VA_ARGS__);                      \
    };                                                   \
    return tied(a) == tied(b);                           \
  }
static bool operator==(const Scratch&, const Scratch&) { return true; }
AIRLOCK_EQUAL_BY(Archive, upload)
AIRLOCK_EQUAL_BY(Packages, names)
AIRLOCK_EQUAL_BY(OtherTemplate, reference)
AIRLOCK_EQUAL_BY(EarlierStage, index)
AIRLOCK_EQUAL_BY(Run, argv, user)
AIRLOCK_EQUAL_BY(FromUpload, upload)
AIRLOCK_EQUAL_BY(Copy, from, sources, destination, owner, mode, unpacks)
AIRLOCK_EQUAL_BY(SetEnv, words)
AIRLOCK_EQUAL_BY(SetArgument, name, word)
AIRLOCK_EQUAL_BY(SetDirectory, word)
AIRLOCK_EQUAL_BY(SetUser, word, creates)
AIRLOCK_EQUAL_BY(OfferUser, name)
AIRLOCK_EQUAL_BY(Step, label, action, force)
AIRLOCK_EQUAL_BY(Stage, label, source, steps)
#undef AIRLOCK_EQUAL_BY

}  // namespace airlock::recipe

namespace airlock::api::native {
namespace {

using testing::ElementsAre;

Result<BuildRequest> read(std::string_view text) {
  TRY(const JsonDocument body, JsonDocument::parse(text));
  TRY(check(schemas::create_build(), body.root()));
  return read_build_request(body.root());
}

Recipe read_recipe(std::string_view text) { return std::get<NamedBuild>(must(read(text))).recipe; }

// "STATUS FIELD" of the refusal of a build with these members, or "ok".
std::string verdict(std::string_view members) {
  const auto request = read(fmt::format(R"({{"name":"a",{}}})", members));
  const Result<> valid = request ? validate(std::get<NamedBuild>(*request).recipe) : Failure{request.error()};
  if (valid) return "ok";
  return fmt::format("{} {}", error_response(Plane::kManagement, valid.error(), "").status,
                     detail_of(valid.error(), "field"));
}

size_t any_below(size_t end) { return *rc::gen::resize(100, rc::gen::inRange<size_t>(0, end)); }
bool any_flag() { return any_below(2) == 1; }

template <typename Make>
auto some(Make make, size_t least = 0) {
  std::vector<decltype(make())> items(least + any_below(4));
  std::ranges::generate(items, make);
  return items;
}

std::string any_text() {
  constexpr std::array kPieces{"a", " ", "\"", "\\", "$X", "\n", "\x1b", "é", "😀", "null"};
  std::string text;
  for (const char* const piece : some([&] { return kPieces.at(any_below(kPieces.size())); })) text += piece;
  return text;
}

recipe::EarlierStage any_stage_index() { return {any_below(recipe::kMostStages)}; }

recipe::Source any_source() {
  const std::vector<recipe::Source> kinds{recipe::OtherTemplate{any_text()},
                                          ImageSource{.reference = any_text()},
                                          ImageSource{any_text(), RegistryLogin{any_text(), any_text()}},
                                          recipe::Archive{any_text()},
                                          recipe::Packages{some(any_text)},
                                          SnapshotId::random(),
                                          any_stage_index(),
                                          recipe::Scratch{}};
  return kinds[any_below(kinds.size())];
}

recipe::Step any_step() {
  recipe::Copy copy{recipe::FromUpload{any_text()}, some(any_text), any_text(), any_text(), {}, any_flag()};
  if (any_flag()) copy.from = any_stage_index();
  if (any_flag()) copy.mode = any_below(010000);
  size_t names = 0;  // Falling, so that an order that is lost shows.
  const auto any_variable = [&] { return std::pair{std::to_string(9 - names++) + any_text(), any_text()}; };
  const std::vector<recipe::Action> kinds{recipe::Run{some(any_text), any_text()},
                                          copy,
                                          recipe::SetEnv{some(any_variable)},
                                          recipe::SetArgument{any_text(), any_text()},
                                          recipe::SetDirectory{any_text()},
                                          recipe::SetUser{any_text(), any_flag()},
                                          recipe::OfferUser{any_text()}};
  return {any_text(), kinds[any_below(kinds.size())], any_flag()};
}

TEST(RecipeJson, WhatIsWrittenIsReadBackUnchanged) {
  EXPECT_TRUE(rc::check([] {
    const Recipe sent{
        .stages = some([] { return recipe::Stage{any_text(), any_source(), some(any_step)}; }, 1),
        .startup = {some(any_text), some(any_text), some(any_text)},
        .force = any_flag(),
        .pull = any_flag()};
    const Recipe got = read_recipe(recipe_json(sent).add("name", "a").text());
    const bool same = std::tie(got.stages, got.startup, got.force, got.pull) ==
                      std::tie(sent.stages, sent.startup, sent.force, sent.pull);
    RC_ASSERT(same);
  }));
}

TEST(RecipeJson, AVariableThatIsSetTwiceIsWrittenOnceWithItsLastWord) {
  const recipe::SetEnv env{{{"A", "1"}, {"B", "2"}, {"A", "3"}}};
  const Recipe twice{.stages = {{.steps = {{.action = env}}}}};
  EXPECT_THAT(recipe_json(twice).text(), testing::HasSubstr(R"({"env":{"B":"2","A":"3"}})"));
}

TEST(RecipeJson, OneStageOverBaseNeedsOnlyItsSteps) {
  const Recipe got = read_recipe(R"({"name":"a","steps":[{"run":"a b"},{"run":["a b"]}],"ready":"c"})");
  const recipe::Stage expected{.source = recipe::OtherTemplate{"base"},
                               .steps = {{.action = recipe::Run{.argv = {"/bin/sh", "-c", "a b"}}},
                                         {.action = recipe::Run{.argv = {"a b"}}}}};
  EXPECT_TRUE(got.stages == std::vector{expected});
  EXPECT_THAT(got.startup.ready, ElementsAre("/bin/sh", "-c", "c"));
}

TEST(RecipeJson, NoMemberIsIgnored) {
  EXPECT_EQ(verdict(R"("step":[])"), "400 step");
  EXPECT_EQ(verdict(R"("resources":{"memory":1})"), "400 resources.memory");
  EXPECT_EQ(verdict(R"("stages":[{},{"stpes":[]}])"), "400 stages[1].stpes");
  EXPECT_EQ(verdict(R"("steps":[{"run":"a"},{"run":"a","uesr":"b"}])"), "400 steps[1].uesr");
  EXPECT_EQ(verdict(R"("steps":[{"run":"a","workdir":"b"}])"), "400 steps[0].workdir");
  EXPECT_EQ(verdict(R"("steps":[{"run":"a","workdir":null}])"), "ok");
  EXPECT_EQ(verdict(R"("from":{"template":"a","image":"b"})"), "400 from.image");
  EXPECT_EQ(verdict(R"("from":{"scratch":false})"), "400 from.scratch");
  EXPECT_EQ(verdict(R"("stages":[{}],"steps":[])"), "400 steps");
  EXPECT_EQ(verdict(R"("image":"a")"), "400 image");
  EXPECT_EQ(verdict(R"("steps":[{"copy":"a","to":"b","upload":"c","stage":0}])"), "400 steps[0]");
  EXPECT_THAT(read(R"({"image":"a","steps":[]})"), FailsWith(Code::kInvalid, "steps does not go with image"));
  EXPECT_THAT(read(R"({"built_in":"a","force":true})"), FailsWith(Code::kInvalid, "force does not go"));
}

TEST(RecipeJson, AnErrorNamesItsPlace) {
  EXPECT_EQ(verdict(R"("steps":[{"label":"a"}])"), "422 steps[0]");
  EXPECT_EQ(verdict(R"("steps":["make"])"), "422 steps[0]");
  EXPECT_EQ(verdict(R"("stages":[{"steps":[{"run":1}]}])"), "422 stages[0].steps[0].run");
  EXPECT_EQ(verdict(R"("stages":[{"steps":[{"run":[]}]}])"), "400 stages[0].steps[0].run");
  EXPECT_EQ(verdict(R"("stages":[{"from":{"stage":0}}])"), "400 stages[0].from.stage");
  EXPECT_EQ(verdict(R"("steps":[{"copy":"a","upload":"c"}])"), "422 steps[0].to");
  EXPECT_EQ(verdict(R"("steps":[{"copy":"a","to":"b","upload":"c","mode":"8"}])"), "400 steps[0].mode");
  EXPECT_EQ(verdict(R"("from":{"snapshot":"a"})"), "400 from.snapshot");
  EXPECT_EQ(verdict(R"("from":{"stage":-1})"), "400 from.stage");
  EXPECT_THAT(read("{}"), FailsWith(Code::kInvalid, "must have one of name, image, built_in"));
}

}  // namespace
}  // namespace airlock::api::native
